/* The wall time of one process's threads, from the clocks that the scheduler hook keeps for its native threads.
 * M:N threads have no such clock, and are polled. */
#pragma once

#include "profilers/profiler.h"

struct clocked_threads;

/* Borrows the process, and adds what the hook costs to its costs. Time counts from `since_ns`. */
struct clocked_threads *clocked_new(struct profiled_process *process, uint64_t since_ns);
void clocked_free(struct clocked_threads *threads);

/* Takes in threads that were there before the hook looked, and may never meet it. Of struct thread_snapshot. */
void clocked_seed(struct clocked_threads *threads, const GPtrArray *snapshots);

void clocked_take_record(struct clocked_threads *threads, const struct record_event *event);

/* A thread's entry in the kernel, read before the ring was last drained. */
void clocked_observe(struct clocked_threads *threads, const struct thread_entry *entry, uint64_t now_ns);

/* Whether the entry is in a long wait that has no stack. `last_thread` is the address of the Ruby thread that it was
 * last seen to run, or 0; since Ruby reuses native threads, it may run another by now. */
bool clocked_needs_backfill(struct clocked_threads *threads, const struct thread_entry *entry, uint64_t now_ns,
                            uint64_t *last_thread);
void clocked_backfill(struct clocked_threads *threads, const struct thread_entry *entry,
                      const struct thread_snapshot *snapshot);

void clocked_flush(struct clocked_threads *threads, uint64_t now_ns);
void clocked_carry(struct clocked_threads *threads, const struct profile *earlier);
