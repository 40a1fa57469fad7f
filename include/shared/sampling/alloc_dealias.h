/* Corrects the aliasing between page refills and a loop that repeats its sites every `period` allocations.
 *
 * If the allocations in a GC cycle have a factor in common with the period, refills come at the same few sites for
 * ever. When samples keep coming from few sites, a full trace (a probe on every allocation) searches for a period.
 * If there is one, an allocation's index modulo the period, its phase, decides its site, and each phase is due an equal
 * share of the weight. A refill's sample whose phase has had its share is then withheld, and further full traces give
 * that weight to allocations of the phases that lack it.
 *
 * A site is a stack and a class, hashed to a byte. An index is GC.stat(:total_allocated_objects) before the allocation.
 * This is built both for the kernel and as plain C. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    LONGEST_PERIOD = 32,

    /* Each sample sets its site's bit in a 64-bit mask. A search is due if SEARCH_REPEATS + 2 × the bits that are set
     * find theirs set already, before MOST_LOOP_SITES are. The mask is then cleared. LONGEST_PERIOD sites set about 25.
     */
    SEARCH_REPEATS = 16,
    MOST_LOOP_SITES = 28,
    SEARCH_GAP = 1 << 18, /* in allocations; doubled after each search that finds no lasting loop */
    MOST_GAP_DOUBLINGS = 4,
    SEARCH_LENGTH = 3 * LONGEST_PERIOD, /* allocations in a row, of which the last two thirds are compared */
    MOST_SEARCH_TRAPS = 4 * SEARCH_LENGTH,
    FEWEST_SITE_CHANGES = 4, /* what one odd site in LONGEST_PERIOD makes in those two thirds */

    /* A sample at its phase's site adds 1 to a loop's confidence, and any other takes MISS_PENALTY. Weight is moved
     * only at FULL_CONFIDENCE, and the loop has ended below 0. So an inner loop that soon ends moves nothing. */
    FULL_CONFIDENCE = 12,
    MISS_PENALTY = 5,

    /* A full trace is due when a phase lacks 2 samples + min(share / LACK_DIVISOR, TRACE_GAP_SAMPLES samples). */
    LACK_DIVISOR = 32,
    TRACE_GAP_SAMPLES = 64, /* the least weight between two, in samples */
};

/* The arrays of comparisons are indexed by period - 1. */
struct period_search {
    uint64_t last_index;
    uint32_t length;
    uint8_t sites[LONGEST_PERIOD];      /* of the latest allocations, by index % LONGEST_PERIOD */
    uint8_t mismatches[LONGEST_PERIOD]; /* allocations whose site was not that of one period earlier */
    uint32_t varying[LONGEST_PERIOD];   /* a bit for each phase with a mismatch: the loop branches there */
};

struct alloc_loop {
    uint32_t period; /* 0 if none is known */
    int32_t confidence;
    uint64_t drawn;    /* the weight of the refills' samples, */
    uint64_t credited; /* and of those that were kept, with the full traces' */
    uint64_t by_phase[LONGEST_PERIOD];
};

struct dealias {
    uint64_t quiet_until; /* the index before which no full trace is asked for */
    uint64_t dropped;     /* weight that was still withheld when its loop ended */
    uint64_t site_mask;
    uint32_t sites; /* the bits that are set there */
    uint32_t repeats;
    uint32_t samples;
    uint32_t gap_doublings;
    uint32_t traps_wanted; /* a full trace is wanted while this is not 0 */
    struct period_search search;
    struct alloc_loop loop;
};

#define DEALIAS_INLINE static inline __attribute__((always_inline))

/* The verifier does not know a remainder's range, so the compiler must keep the second one. */
DEALIAS_INLINE uint64_t dealias_remainder(uint64_t value, uint32_t period)
{
    uint64_t remainder = value % period;
    __asm__ volatile("" : "+r"(remainder));
    return remainder % LONGEST_PERIOD;
}

/* All the weight that has gone to no sample. */
DEALIAS_INLINE uint64_t dealias_withheld(const struct dealias *dealias)
{
    const struct alloc_loop *loop = &dealias->loop;
    return dealias->dropped + (loop->drawn > loop->credited ? loop->drawn - loop->credited : 0);
}

/* How far the phase of `index` is below its share. */
DEALIAS_INLINE int64_t dealias_lack(const struct alloc_loop *loop, uint64_t index)
{
    return (int64_t)(loop->drawn / loop->period - loop->by_phase[dealias_remainder(index, loop->period)]);
}

/* From a period of 1 up, a longer one is taken if it has under half as many mismatches as the best so far. */
DEALIAS_INLINE void dealias_choose_period(struct dealias *dealias)
{
    const uint8_t *mismatches = dealias->search.mismatches;
    uint32_t bar = mismatches[0] < FEWEST_SITE_CHANGES ? 0 : (mismatches[0] + 1U) / 2;
    for (uint32_t period = 2; period <= LONGEST_PERIOD; period++) {
        if (mismatches[period - 1] < bar) {
            bar = (mismatches[period - 1] + 1U) / 2;
            dealias->loop.period = period;
        }
    }
    dealias->traps_wanted = 0;
}

/* After a gap in the indexes it starts again. The comparisons have no branch, which the verifier would follow. */
DEALIAS_INLINE void dealias_search(struct dealias *dealias, uint64_t index, uint8_t site)
{
    struct period_search *search = &dealias->search;
    if (index != search->last_index + 1)
        __builtin_memset(search, 0, sizeof(*search));
    if (search->length >= LONGEST_PERIOD) {
        for (uint32_t period = 1; period <= LONGEST_PERIOD; period++) {
            uint32_t differs = ((uint32_t)(site ^ search->sites[(index - period) % LONGEST_PERIOD]) + UINT8_MAX) >> 8;
            search->mismatches[period - 1] += (uint8_t)differs;
            search->varying[period - 1] |= differs << (index % period);
        }
    }
    search->sites[index % LONGEST_PERIOD] = site;
    search->last_index = index;
    if (++search->length == SEARCH_LENGTH)
        dealias_choose_period(dealias);
}

DEALIAS_INLINE void dealias_end_loop(struct dealias *dealias)
{
    dealias->dropped = dealias_withheld(dealias);
    dealias->traps_wanted = 0;
    __builtin_memset(&dealias->loop, 0, sizeof(dealias->loop));
}

/* Compares a sample's site with the one that the search saw at its phase. Tells whether the loop is certain. */
DEALIAS_INLINE bool dealias_confirm(struct dealias *dealias, uint64_t index, uint8_t site)
{
    struct alloc_loop *loop = &dealias->loop;
    const struct period_search *search = &dealias->search;
    uint64_t phase = dealias_remainder(index, loop->period);
    if (!(search->varying[dealias_remainder(loop->period - 1, LONGEST_PERIOD)] >> phase & 1)) {
        uint64_t seen_at = search->last_index - (search->last_index - phase) % loop->period;
        bool fits = site == search->sites[seen_at % LONGEST_PERIOD];
        loop->confidence += fits ? loop->confidence < FULL_CONFIDENCE : -MISS_PENALTY;
    }
    if (loop->confidence < 0)
        dealias_end_loop(dealias);
    return loop->confidence == FULL_CONFIDENCE;
}

DEALIAS_INLINE uint32_t dealias_credit(struct alloc_loop *loop, uint64_t index, uint32_t weight)
{
    loop->credited += weight;
    loop->by_phase[dealias_remainder(index, loop->period)] += weight;
    return weight;
}

DEALIAS_INLINE bool dealias_has_few_sites(const struct dealias *dealias)
{
    return dealias->repeats >= SEARCH_REPEATS + 2 * dealias->sites;
}

/* Gives the weight that a refill's sample keeps: all or none. */
DEALIAS_INLINE uint32_t dealias_weigh_refill(struct dealias *dealias, uint64_t index, uint8_t site, uint32_t weight)
{
    if (dealias->sites >= MOST_LOOP_SITES || dealias_has_few_sites(dealias))
        dealias->site_mask = dealias->sites = dealias->repeats = 0;
    uint32_t repeated = dealias->site_mask >> site % 64 & 1;
    dealias->site_mask |= (uint64_t)1 << site % 64;
    dealias->sites += 1 - repeated;
    dealias->repeats += repeated;
    dealias->samples++;

    struct alloc_loop *loop = &dealias->loop;
    bool certain = loop->period && dealias_confirm(dealias, index, site);
    if (!loop->period)
        return weight;
    loop->drawn += weight;
    return certain && dealias_lack(loop, index) < -(int64_t)weight ? 0 : dealias_credit(loop, index, weight);
}

/* After each refill's sample, if a full trace can be had: tells whether to ask for one, whose samples would have
 * `weight`. The phases are checked in turn. */
DEALIAS_INLINE bool dealias_plan_trace(struct dealias *dealias, uint64_t index, uint32_t weight)
{
    const struct alloc_loop *loop = &dealias->loop;
    if (index < dealias->quiet_until)
        return false;
    /* A period whose phases all vary is never confirmed or refuted, so a search may replace it. */
    if (loop->confidence < FULL_CONFIDENCE) {
        if (!dealias_has_few_sites(dealias))
            return false;
        dealias_end_loop(dealias);
        dealias->quiet_until = index + ((uint64_t)SEARCH_GAP << dealias->gap_doublings);
        dealias->gap_doublings += dealias->gap_doublings < MOST_GAP_DOUBLINGS;
        dealias->traps_wanted = MOST_SEARCH_TRAPS;
        return true;
    }
    uint64_t gap = (uint64_t)weight * TRACE_GAP_SAMPLES;
    uint64_t part = loop->drawn / loop->period / LACK_DIVISOR;
    int64_t tolerated = (int64_t)(2 * (uint64_t)weight + (part < gap ? part : gap));
    if (dealias_lack(loop, dealias->samples) < tolerated)
        return false;
    dealias->quiet_until = index + gap;
    dealias->gap_doublings = 0;
    dealias->traps_wanted = loop->period;
    return true;
}

/* At each trap of a full trace that is wanted: tells whether to take a sample. In a loop, the trace has done its work
 * when a whole period has gone by without one. */
DEALIAS_INLINE bool dealias_wants_sample(struct dealias *dealias, uint64_t index, uint32_t weight)
{
    const struct alloc_loop *loop = &dealias->loop;
    bool due = loop->period && loop->confidence == FULL_CONFIDENCE && dealias_lack(loop, index) > weight / 2;
    dealias->traps_wanted = due ? loop->period : dealias->traps_wanted - 1;
    return due || !loop->period;
}

/* Gives the weight that such a sample keeps: all or none. A search's samples have none. */
DEALIAS_INLINE uint32_t dealias_weigh_traced(struct dealias *dealias, uint64_t index, uint8_t site, uint32_t weight)
{
    if (dealias->loop.period)
        return dealias_confirm(dealias, index, site) ? dealias_credit(&dealias->loop, index, weight) : 0;
    dealias_search(dealias, index, site);
    return 0;
}
