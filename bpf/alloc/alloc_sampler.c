/* Samples are drawn from the refills: the allocations that take a new page.
 *
 * A refill stands for the n allocations that its pool has served since the one before. It is sampled with a chance of
 * n / interval and then weighs `interval`, so each pool's total is unbiased however full its pages are. The interval
 * depends only on the past, through the process's budget. shared/sampling/alloc_dealias.h corrects for short loops. */
#include "alloc/alloc_sampler.h"
#include "core/ring.h"
#include "walk/heap/pages.h"

enum {
    DENSEST_INTERVAL = 256,                                 /* in allocations */
    SPARSEST_INTERVAL = MOST_ALLOCATIONS_A_SAMPLE * 9 / 10, /* leaves room for the scaling to the VM's count */
    DOUBLING_NS = 250 * 1000 * 1000,
    SPARSEST_DOUBLINGS = 6,   /* by which SPARSEST_INTERVAL has been reached */
    OVERDRAFT_DOUBLINGS = 16, /* leaves room for the samples of one window */
    SLOW_DOUBLING = 8,        /* beyond that, in DOUBLING_NS */
    MAX_DOUBLINGS = 6,        /* of either kind; a deeper debt is not kept, or a costly moment could end all sampling */
    DEEPEST_DOUBLINGS = OVERDRAFT_DOUBLINGS + MAX_DOUBLINGS * SLOW_DOUBLING,
    MOST_CARRIED = 16,                       /* in heaviest samples */
    SPARSEST_TRACED = 8 * SPARSEST_INTERVAL, /* beyond this interval, no period is sought */
    EAGER_SEARCHES = 3,                      /* that find none, after which that limit is SPARSEST_INTERVAL */
    LIGHTEST_TRACED = 2048,                  /* of a full trace's samples; lighter ones would take more full traces */
    ONE_INTERVAL = 1 << 16,
};

/* value × 2^(debt_ns / doubling_ns), linear between the powers. */
static __always_inline uint64_t doubled(uint64_t value, uint64_t debt_ns, uint64_t doubling_ns)
{
    uint64_t doublings = debt_ns / doubling_ns;
    value <<= doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS;
    return value + value * (debt_ns % doubling_ns) / doubling_ns;
}

/* The interval doubles for each DOUBLING_NS of the share by which the budget is overdrawn. It pauses at
 * SPARSEST_INTERVAL up to OVERDRAFT_DOUBLINGS (4 s of the share), and goes on only if the target cannot pay for that.
 */
__noinline uint32_t sampler_interval(walk_ref ref)
{
    const struct walk *walk = walk_of(ref);
    const struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || !walk->heap.pace.share_ppm || heap->budget.balance_ns >= 0)
        return DENSEST_INTERVAL;
    uint64_t debt_ns = (uint64_t)-heap->budget.balance_ns;
    uint64_t doubling_ns = (uint64_t)budget_earnings_ns(walk->heap.pace.share_ppm, DOUBLING_NS);
    if (debt_ns > OVERDRAFT_DOUBLINGS * doubling_ns)
        return (uint32_t)doubled(SPARSEST_INTERVAL, debt_ns - OVERDRAFT_DOUBLINGS * doubling_ns,
                                 SLOW_DOUBLING * doubling_ns);
    uint64_t interval = doubled(DENSEST_INTERVAL, debt_ns, doubling_ns);
    return interval < SPARSEST_INTERVAL ? (uint32_t)interval : SPARSEST_INTERVAL;
}

static __always_inline uint32_t at_least(uint32_t value, uint32_t least)
{
    return value > least ? value : least;
}

/* Leaves room for the scaling to the VM's count. */
static __always_inline uint32_t most_weight(uint32_t heaviest)
{
    return heaviest <= SPARSEST_INTERVAL ? MOST_ALLOCATIONS_A_SAMPLE : 2 * heaviest;
}

/* Systematic sampling, with gaps of 7/8 to 9/8 of the interval so that they cannot keep step with the pages. Two gaps
 * may end at one refill. */
static __always_inline uint32_t draw(struct pool_state *own, uint64_t count, uint32_t interval)
{
    if (count >= interval)
        return (uint32_t)count;
    own->until_sample -= (int32_t)(count * ONE_INTERVAL / interval);
    uint32_t weight = 0;
    for (uint32_t gap = 0; gap < 2 && own->until_sample < 0; gap++) {
        own->until_sample += ONE_INTERVAL * 7 / 8 + (int32_t)(bpf_get_prandom_u32() % (ONE_INTERVAL / 4 + 1));
        weight += interval;
    }
    return weight;
}

/* What is too much for one sample is left to the pool's next refills. Beyond MOST_CARRIED it is added to this sample's
 * weight after all, and user space puts it under Skipped Samples. */
static __always_inline uint32_t draw_with_carry(struct pool_state *own, uint64_t count, uint32_t interval,
                                                uint32_t heaviest)
{
    uint64_t due = own->carried + count;
    uint64_t left = due > heaviest ? due - heaviest : 0;
    uint64_t most = (uint64_t)MOST_CARRIED * heaviest;
    own->carried = (uint32_t)(left < most ? left : most);
    return draw(own, due - own->carried, interval);
}

__noinline int sampler_at_refill(walk_ref ref, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || now_ns < walk->heap.pace.window_start_ns || now_ns > walk->heap.pace.window_end_ns)
        return 0;
    uint64_t page = page_of(walk, walk->heap.slot);
    uint64_t pool = pool_of(walk, page);
    uint64_t allocated = walk_pool_allocations(ref, pool);
    struct pool_state *own = pool_state_of(walk, pool);
    if (!own || walk->faults)
        return 0;
    uint64_t count = pool_count_refill(ref, page, pool, allocated);
    heap->totals.refills++;
    heap->totals.refilled += count;

    /* Sampling more densely than SPARSEST_INTERVAL earns a third of the share; in a young program, all of it. */
    const struct allocation_pace *pace = &walk->heap.pace;
    int64_t doubling_ns = budget_earnings_ns(pace->share_ppm, DOUBLING_NS);
    if (heap->budget.balance_ns < -DEEPEST_DOUBLINGS * doubling_ns)
        heap->budget.balance_ns = -DEEPEST_DOUBLINGS * doubling_ns;
    budget_earn_more_in_debt(&heap->budget, pace->earned_ppm / (pace->young ? 1 : 3), pace->most_ppm,
                             SPARSEST_DOUBLINGS * (uint64_t)doubling_ns, now_ns);
    uint32_t interval = sampler_interval(ref);
    uint32_t heaviest = at_least(interval, pace->heaviest / 10 * 9);
    uint32_t weight = draw_with_carry(own, pool_scale_count(ref, pool, count, allocated), interval, heaviest);
    if (!weight)
        return 0;
    if (allocations_are_numbered(walk, heap) && walk_count_objects(ref))
        heap->objects = walk->heap.objects;
    /* Without a counter, a slot's address stands for its place in the cycle. */
    uint64_t place = jit_allocates_uncounted(walk) ? walk->heap.slot : allocated - own->cycle_start;
    *pending_at(heap, walk->heap.pending_index) = (struct pending_object){
        .place = place, .weight = weight, .most_weight = most_weight(heaviest), .index = heap->objects.allocated};
    return 1;
}

/* A record without weight wakes user space, which begins or ends the full trace as `traps_wanted` says. */
static __always_inline void wake_user_space(struct walk *walk)
{
    walk->heap.object = (struct object_record){.header = walk->sample.header};
    walk->heap.object.header.kind = RECORD_OBJECT;
    ring_send(&walk->heap.object, sizeof(walk->heap.object), true);
}

__noinline int sampler_in_trace(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || !heap->dealias.traps_wanted || !walk_count_objects(ref))
        return 0;
    /* The bump allocator has counted an object by this site, but not by a refill's. */
    walk->heap.objects.allocated -= layout_has(walk->build.layout.page_free_region);
    uint32_t weight = heap->dealias.loop.period ? at_least(sampler_interval(ref), LIGHTEST_TRACED) : 0;
    *pending_at(heap, walk->heap.pending_index) = (struct pending_object){
        .weight = weight, .most_weight = most_weight(weight), .traced = true, .index = walk->heap.objects.allocated};
    bool wanted = dealias_wants_sample(&heap->dealias, walk->heap.objects.allocated, weight);
    if (!heap->dealias.traps_wanted)
        wake_user_space(walk);
    return wanted;
}

__noinline uint32_t sampler_final_weight(walk_ref ref, uint32_t index)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    struct pending_object *pending = pending_at(heap, index);
    struct dealias *dealias = &heap->dealias;
    bool was_tracing = dealias->traps_wanted;
    uint32_t weight = pending->traced ? dealias_weigh_traced(dealias, pending->index, pending->site, pending->weight)
                                      : dealias_weigh_refill(dealias, pending->index, pending->site, pending->weight);

    /* A known loop's sites get their shares wherever the refills fall, so no two of its samples share a place. */
    if (dealias->loop.confidence == FULL_CONFIDENCE)
        pending->place = pending->index;

    uint32_t interval = sampler_interval(ref);
    /* A known loop's traces give back withheld weight, and grow rarer with the interval. */
    uint32_t sparsest = dealias->gap_doublings < EAGER_SEARCHES ? SPARSEST_TRACED : SPARSEST_INTERVAL;
    bool affordable = interval <= sparsest || dealias->loop.confidence == FULL_CONFIDENCE;
    bool begins = !pending->traced && walk->heap.pace.can_trace && affordable && allocations_are_numbered(walk, heap) &&
                  dealias_plan_trace(dealias, pending->index, at_least(interval, LIGHTEST_TRACED));
    if (begins)
        heap->budget.balance_ns -= state.costs.attach_ns;
    if (begins || (was_tracing && !dealias->traps_wanted))
        wake_user_space(walk);
    return weight;
}
