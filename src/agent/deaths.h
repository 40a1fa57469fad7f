/* Logs each process that a signal kills, and keeps the newest reports in the state folder. */
#pragma once

#include "agent/heap_watch.h"
#include "sample/stats.h"

struct deaths;

struct deaths *deaths_new(const char *state_folder); /* NULL keeps nothing */
void deaths_free(struct deaths *deaths);

/* Logs and stores the reports in the stats, and removes them from there. */
void deaths_take(struct deaths *deaths, const struct stats *stats, struct heap_watch *heaps);
