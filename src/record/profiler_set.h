/* The profilers of one recording, and the processes that they profile, each under a governor of its own. */
#pragma once

#include "profilers/profiler.h"
#include "record/governor.h"

struct profiler_set;

/* Borrows both, and starts the profilers that the options ask for. Free it before the processes that it has. */
struct profiler_set *profiler_set_new(const struct profiler_context *context, struct host_governor *host);
void profiler_set_free(struct profiler_set *set);

/* Borrows the process until it is removed. Its wall time counts from `since_ns` until `end_ns`. */
void profiler_set_add_process(struct profiler_set *set, struct tracked_process *tracked, uint64_t since_ns);
void profiler_set_remove_process(struct profiler_set *set, struct tracked_process *tracked, uint64_t end_ns);

/* `tracked` is NULL if the record's process has ended. */
void profiler_set_take_record(struct profiler_set *set, struct tracked_process *tracked,
                              const struct record_header *record);

/* Each gives when it is next due. `record_cost_ns` is what one record has lately cost user space. */
uint64_t profiler_set_tick(struct profiler_set *set, uint64_t now_ns);
uint64_t profiler_set_tick_processes(struct profiler_set *set, uint64_t record_cost_ns, uint64_t now_ns);

void profiler_set_flush(struct profiler_set *set, uint64_t now_ns);

/* After a flush: hands over the builder's profile, and carries the rows that are still needed into the next. */
struct profile *profiler_set_take_profile(struct profiler_set *set, uint64_t now_ns);
