/* The wall time of one process's threads, from the scheduler hook's clocks: an account for each native thread.
 * M:N threads are not its business, but poller.h's. */
#pragma once

#include "profilers/profiler.h"
#include "ruby/threads/snapshot.h"

struct wall;

/* Borrows all three, and adds what the hook costs to `costs`. Time counts from `since_ns`. */
struct wall *wall_new(const struct profiler_context *context, struct tracked_process *process, struct costs *costs,
                      uint64_t since_ns);
void wall_free(struct wall *wall);

/* Takes in threads that were there before the hook looked, and may never meet it. Of struct thread_snapshot. */
void wall_seed(struct wall *wall, const GPtrArray *snapshots);

/* `timed_row` is the row that a CPU sample was credited to. */
void wall_handle_sample(struct wall *wall, const struct sample_record *sample, const struct symbolized *stack,
                        row_id timed_row);
void wall_handle_queue(struct wall *wall, const struct queue_record *queue);
void wall_handle_thread_end(struct wall *wall, const struct thread_end_record *record);

/* A thread's entry in the kernel, read before the ring was last drained. */
void wall_observe(struct wall *wall, const struct thread_entry *entry, uint64_t now_ns);

/* Whether the entry is in a long wait that has no stack. `last_thread` is the address of the Ruby thread that it was
 * last seen to run, or 0; since Ruby reuses native threads, it may run another by now. */
bool wall_is_orphan(struct wall *wall, const struct thread_entry *entry, uint64_t now_ns, uint64_t *last_thread);
void wall_adopt(struct wall *wall, const struct thread_entry *entry, const struct thread_snapshot *snapshot);

void wall_flush(struct wall *wall, uint64_t now_ns);
void wall_carry(struct wall *wall, const struct profile *earlier);

/* The row of a snapshot's thread. Clear the result. */
struct symbolized wall_observe_snapshot(const struct profiler_context *context, struct tracked_process *process,
                                        const struct thread_snapshot *snapshot);
