/* Reads who holds each process's heap, on a schedule and near its cgroup's limit. All of that is done on a thread of
 * its own, which starts when it is first asked for, so sampling never waits. */
#pragma once

#include "agent/processes/process_registry.h"

struct heap_watch;

struct heap_watch *heap_watch_new(const char *state_folder); /* NULL to keep no files */
void heap_watch_free(struct heap_watch *watch);              /* gives up any read */

/* Tells it the present settings and processes, which it copies. */
void heap_watch_update(struct heap_watch *watch, const struct agent_settings *settings,
                       const struct process_registry *registry);

/* Of the agent's RSS, what the read in progress may have taken. */
uint64_t heap_watch_bytes(struct heap_watch *watch);

/* Adds the holders that were last read to a report of an OOM kill. */
void heap_watch_explain(struct heap_watch *watch, json_t *report);
