/* The wall time of the fibers that schedulers have parked, by sampling from user space.
 *
 * Time is cut into intervals, and each has one poll at a random moment. A fiber that is read with chance p is credited
 * with the interval's length / p, so every stack's time is unbiased, and a poll costs the same for any number. */
#pragma once

#include "profilers/request_watch.h"

struct fiber_poller;

/* Borrows both, and adds to the process's costs. Time counts from `since_ns`. */
struct fiber_poller *fiber_poller_new(struct profiled_process *process, struct request_watch *requests,
                                      uint64_t since_ns);
void fiber_poller_free(struct fiber_poller *poller);

/* NEVER_NS once no fiber has been parked for some time, until a scheduler is seen again. */
uint64_t fiber_poller_due_ns(const struct fiber_poller *poller);
void fiber_poller_note_scheduler(struct fiber_poller *poller, uint64_t seen_ns);

/* `reader` is NULL if the process cannot be read. */
void fiber_poller_poll(struct fiber_poller *poller, struct thread_reader *reader, uint64_t now_ns);

void fiber_poller_flush(struct fiber_poller *poller, uint64_t now_ns);
void fiber_poller_carry(struct fiber_poller *poller, const struct profile *earlier);
