/* One process that is being profiled: each profiler's state for it, and the governor that paces them. */
#pragma once

#include "record/governor.h"
#include "record/profiler_set.h"

struct process_profiler;

/* Borrows the first three. Its wall time counts from `since_ns`. */
struct process_profiler *process_profiler_new(const struct profiler_set *set, struct host_governor *host,
                                              struct tracked_process *tracked, uint64_t since_ns);
void process_profiler_free(struct process_profiler *profiler);

void process_profiler_take_record(struct process_profiler *profiler, const struct record_header *record);

/* Tells it what one record has lately cost user space. Governs and ticks, and says when it next needs to. */
uint64_t process_profiler_tick(struct process_profiler *profiler, uint64_t record_cost_ns, uint64_t now_ns);

void process_profiler_flush(struct process_profiler *profiler, uint64_t now_ns);
void process_profiler_carry(struct process_profiler *profiler, const struct profile *earlier);
