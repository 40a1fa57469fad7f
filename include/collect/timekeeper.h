/* One process's wall time, by whichever means suits each thread: the scheduler hook's clocks (wall.h), or polling
 * (poller.h). It reads the process from user space when either needs a stack that the kernel did not send. */
#pragma once

#include "collect/collection.h"
#include "collect/governor.h"

struct timekeeper;

/* Borrows all three, and adds what it costs to `costs`. Time counts from `since_ns`. */
struct timekeeper *timekeeper_new(struct collection *collection, struct tracked *process, struct costs *costs,
                                  uint64_t since_ns);
void timekeeper_free(struct timekeeper *keeper);

/* `timed_row` is the row that a CPU sample was credited to. */
void timekeeper_handle_sample(struct timekeeper *keeper, const struct sample_record *sample,
                              const struct observed *observed, row_id timed_row);
void timekeeper_handle_record(struct timekeeper *keeper,
                              const struct record_header *record); /* a queue or a thread's end */

/* Follows the governor, polls if that is due, and says when it next needs to. While the hook cannot be attached it
 * polls, and each second tries again and counts the failure as a loss. */
uint64_t timekeeper_step(struct timekeeper *keeper, const struct governor *governor, uint64_t now_ns);

bool timekeeper_is_hooked(const struct timekeeper *keeper);
uint64_t timekeeper_unhooked_switches(const struct timekeeper *keeper, uint64_t elapsed_ns); /* an estimate */

/* These two take the kernel's entry of one of its threads, read before the ring was last drained. */
void timekeeper_adopt_if_orphan(struct timekeeper *keeper, const struct thread_entry *entry, uint64_t now_ns);
void timekeeper_observe(struct timekeeper *keeper, const struct thread_entry *entry, uint64_t now_ns);

void timekeeper_settle(struct timekeeper *keeper, uint64_t now_ns);
void timekeeper_carry(struct timekeeper *keeper, const struct profile *earlier);
