/* Times the requests that the scheduler hook cannot: those of polled threads and of fibers.
 *
 * A poll's walk shows where a thread or fiber keeps its request: see shared/waits/request_clock.h. All such places are
 * then looked at in rounds, at a few reads each. So a request's start is known before any sample finds it, and its
 * duration does not depend on how many do. */
#pragma once

#include "profilers/profiler.h"

struct request_watch;

/* Borrows the process, and adds to its costs. */
struct request_watch *request_watch_new(struct profiled_process *process);
void request_watch_free(struct request_watch *watch);

/* Goes on from a thread's clock, as the process turns to polling. */
void request_watch_adopt(struct request_watch *watch, const struct request_clock *clock, uint64_t now_ns);

/* Each takes in a sample that may be in a request, with that request's number. */
void request_watch_note_poll(struct request_watch *watch, struct thread_reader *reader,
                             const struct thread_snapshot *snapshot, uint64_t number);
void request_watch_note_sample(struct request_watch *watch, const struct sample_record *sample, uint64_t number);

uint64_t request_watch_due_ns(const struct request_watch *watch); /* NEVER_NS while it knows of no place */

/* With no `reader`, it forgets every place. */
void request_watch_look(struct request_watch *watch, struct thread_reader *reader, uint64_t now_ns);
