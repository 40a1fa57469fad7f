/* The report of a process that a signal has killed, in words. */
#pragma once

#include "sample/stats.h"

char *last_stacks_headline(const json_t *report);
char *last_stacks_thread(const json_t *thread);
char *last_stacks_retainer(const json_t *retainer);

/* Prints the reports from number `first` on, and gives how many there are. */
size_t last_stacks_print(const struct stats *stats, size_t first);
void last_stacks_print_rest(const struct stats *stats); /* how many more have died */
