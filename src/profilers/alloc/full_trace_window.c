#include "profilers/alloc/full_trace_window.h"

#include "util/clock.h"

#define REVIEW_NS (2 * MILLISECOND_NS)
#define LONGEST_BURST_NS (50 * MILLISECOND_NS) /* a process that waits, if only for a core, pays nothing meanwhile */

enum {
    MOST_TRAPS = 1000 /* for a size of slot that is seldom taken, or no longer */
};

bool bursts_need_review(const struct bursts *bursts, uint64_t now_ns)
{
    return bursts->signalled || now_ns >= bursts_next_review(bursts);
}

bool bursts_review(struct bursts *bursts, const struct heap_state *heap, bool affordable, uint64_t now_ns)
{
    bool wanted = heap->caller && affordable && !heap->finished;
    bool begins = wanted && bursts->signalled && !bursts->begun_ns;
    if (begins)
        *bursts = (struct bursts){.begun_ns = now_ns, .first_trap = heap->tally.traps};
    if (!wanted || heap->tally.traps - bursts->first_trap >= MOST_TRAPS ||
        now_ns - bursts->begun_ns >= LONGEST_BURST_NS)
        bursts->begun_ns = 0;
    bursts->signalled = false;
    bursts->review_ns = now_ns + REVIEW_NS;
    return begins;
}

uint64_t bursts_next_review(const struct bursts *bursts)
{
    return bursts->begun_ns ? bursts->review_ns : NEVER_NS;
}
