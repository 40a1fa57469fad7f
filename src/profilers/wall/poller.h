/* Wall time by sampling from user space, for threads that the scheduler hook cannot serve: M:N threads, which take
 * turns without the kernel, and all threads of a process that is too dear to hook.
 *
 * Time is cut into slots, and each has one poll at a random moment. A poll finds the new threads at the end of Ruby's
 * list, and reads a few threads. One that is read with chance p is credited with the slot's length / p, so every
 * stack's time is unbiased, and a poll costs about the same for any number of threads. */
#pragma once

#include "profilers/request_watch.h"

struct poller;

/* Borrows both, and adds to the process's costs. Time counts from `since_ns`, and the first poll is due then. */
struct poller *poller_new(struct profiled_process *process, struct request_watch *requests, bool shared_only,
                          uint64_t since_ns);
void poller_free(struct poller *poller);

uint64_t poller_due_ns(const struct poller *poller);

/* For one that takes over from the scheduler hook, which has put every thread in the profile and met these switches. */
void poller_follow_clocks(struct poller *poller, double switches_a_second);

/* An estimate of the context switches that the hook would meet. */
double poller_switches_a_second(struct poller *poller, uint64_t now_ns);

/* In both, `thread_reader` is NULL if the process cannot be read. */
void poller_poll(struct poller *poller, struct thread_reader *thread_reader, uint64_t now_ns);
void poller_flush(struct poller *poller, struct thread_reader *thread_reader, uint64_t now_ns);

/* A stack that is changing is hard to read from outside, and on a busy machine a poll tends to come as a thread leaves
 * its CPU. So CPU samples place the time on a CPU. */
void poller_note_cpu(struct poller *poller, const struct record_event *event);

void poller_carry(struct poller *poller, const struct profile *earlier);
