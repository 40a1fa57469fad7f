/* One native thread's wall time, shared out among the stacks at which it was seen. It reads no clock and no process.
 *
 * The thread's clock gives exact totals. Time on a CPU, and preempted, goes to the next CPU sample. A watched wait
 * gets its own length. The time of skipped waits goes to the watched waits that were drawn from among them, in
 * proportion to their lengths and their odds, and so does their number, by their odds alone. A wait is counted once, in
 * the first period that has it.
 *
 * A long request's skipped waits go only to waits that were drawn in requests of about its duration. The waits of all
 * other requests, and those outside any, are shared among themselves.
 *
 * A thread that lives for under a second may have no CPU sample, and too few drawn waits. It leaves that time to pools
 * which it shares with other such threads. */
#pragma once

#include "profilers/wall/time_pool.h"
#include "shared/waits/request_clock.h"

struct wait_start {
    row_id row; /* ROW_NONE on a thread that is not Ruby's */
    enum thread_state state;
    uint32_t odds;
    uint32_t number;        /* the clock's `switches`, or 0 for a wait from before the clock */
    const char *gvl_holder; /* as it began, or NULL; copied */
    bool found_by_search;   /* user space backfilled it, so the clock will count it as skipped */
    uint64_t request;       /* its number, or 0 */
};

struct thread_time_options {
    uint64_t tick_ns;           /* between CPU samples */
    uint64_t gvl_backfilled_ns; /* the age at which the holder's samples backfill a skipped wait for the GVL */
    uint64_t visit_ns;          /* between user space's searches for long skipped waits */
};

struct short_threads {
    struct time_pool skipped;
    struct time_pool running;
    struct time_pool preempted;
};

void short_threads_flush(struct short_threads *threads, struct profile_builder *builder);

struct thread_time;

/* Borrows the builder and the options. Its time counts from `since_ns`, unless its clock shows that it began later. */
struct thread_time *thread_time_new(struct profile_builder *builder, const struct thread_time_options *options,
                                    uint64_t since_ns);
void thread_time_free(struct thread_time *thread);

/* Takes in the clock as it stood at `now_ns`. It comes before the sample that it came with. */
void thread_time_observe(struct thread_time *thread, const struct thread_clock *clock, uint64_t now_ns);

/* How long a new thread waited for a CPU before it first ran, if that was long. It is given once, and is then the
 * caller's to enter, since it belongs to no stack. */
uint64_t thread_time_take_start_delay(struct thread_time *thread);

/* Takes in a CPU sample, and gives how long the thread has been kept off a CPU since the one before. */
uint64_t thread_time_ran(struct thread_time *thread, row_id row, row_id timed_row, uint32_t ticks, uint64_t now_ns);
void thread_time_waits(struct thread_time *thread, const struct wait_start *wait);

/* The thread was in the GVL's queue at a sample of `holder` that stands for `weight_ns`. */
void thread_time_sighted(struct thread_time *thread, uint32_t number, const char *holder, uint64_t weight_ns);

/* After the clock with which a request ended, or the period. `number` is 0 if it has had no sample. */
void thread_time_ends_request(struct thread_time *thread, uint64_t number, const struct request_span *span);

bool thread_time_is_watching(const struct thread_time *thread, uint32_t number);
bool thread_time_waits_for_gvl(const struct thread_time *thread, uint32_t *number);

/* Enters all its time up to `now_ns`, at the end of a period or of the thread. */
void thread_time_flush(struct thread_time *thread, uint64_t now_ns);
void thread_time_end(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns);

/* Unless `earlier` is kept, a wait that is under way is counted again. */
void thread_time_carry(struct thread_time *thread, const struct profile *earlier, bool kept);

/* Another Ruby thread, or none, takes over the native thread. */
void thread_time_reassign(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns);
