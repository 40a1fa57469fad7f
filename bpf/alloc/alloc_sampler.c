/* Chooses samples among the allocations that take a new page.
 *
 * Each such allocation answers for those that its pool has served since the one before. It is sampled with a chance in
 * proportion to that number, and weighted by the inverse, so every pool's total is unbiased however full its pages are.
 * The chance depends only on the past: it falls as the samples run up a debt against their share of the time.
 * shared/balance.h then shifts it among the refills, so that a fixed pattern cannot keep step with them. */
#include "alloc/heaps.h"
#include "core/ring.h"
#include "walk/heap/pages.h"

enum {
    DENSEST_INTERVAL = 256,                                 /* allocations to a sample, without debt */
    SPARSEST_INTERVAL = MOST_ALLOCATIONS_A_SAMPLE * 9 / 10, /* with room for the correction of the total */
    DOUBLING_NS = 250 * 1000 * 1000,                        /* a debt of this long a share doubles the interval, */
    OVERDRAFT_DOUBLINGS = 64,                               /* but beyond the sparsest only after this many */
    MAX_DOUBLINGS = 16,
    MOST_CARRIED = 16 * SPARSEST_INTERVAL,
    LIGHTEST_MAKE_UP = 2048, /* of a burst's samples: the lighter they are, the more bursts it takes */
    CHECK_INTERVALS = 8,     /* of withheld allocations, between two checks that their pattern goes on */
    ONE_SAMPLE = 1 << 16,
    MILLION = 1000 * 1000,
};

uint32_t refill_draw(walk_ref ref, uint64_t count, uint64_t interval);
uint32_t refill_balance(walk_ref ref, uint64_t pool, uint64_t count, uint64_t interval);
int refill_review(walk_ref ref, uint64_t interval);
int refill_set_caller(walk_ref ref, uint64_t caller);
int refill_conclude(walk_ref ref, uint64_t number);
uint32_t refill_denial(walk_ref ref, uint64_t number, uint64_t witness);

static __always_inline uint64_t doubled(uint64_t value, uint64_t debt_ns, uint64_t doubling_ns)
{
    uint64_t doublings = debt_ns / doubling_ns;
    value <<= doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS;
    return value + value * (debt_ns % doubling_ns) / doubling_ns;
}

/* Precision beyond the sparsest interval is a luxury, which gets a third of the share, but for a young program. */
static __always_inline uint64_t interval_now(struct heap_state *heap, const struct allocation_pace *pace,
                                             uint64_t now_ns)
{
    uint64_t share_ppm = pace->share_ppm;
    if (!share_ppm)
        return DENSEST_INTERVAL;
    uint64_t doubling_ns = DOUBLING_NS / MILLION * share_ppm;
    bool needy = pace->young || doubled(DENSEST_INTERVAL, heap->debt_ns, doubling_ns) >= SPARSEST_INTERVAL;
    uint64_t earned_ns =
        (now_ns - heap->debt_at_ns) / 1000 * share_ppm * pace->earned / FULL_DUTY / (needy ? 1000 : 3000);
    heap->debt_ns -= earned_ns < heap->debt_ns ? earned_ns : heap->debt_ns;
    heap->debt_at_ns = now_ns;

    if (heap->debt_ns > OVERDRAFT_DOUBLINGS * doubling_ns)
        return doubled(SPARSEST_INTERVAL, heap->debt_ns - OVERDRAFT_DOUBLINGS * doubling_ns, doubling_ns);
    uint64_t interval = doubled(DENSEST_INTERVAL, heap->debt_ns, doubling_ns);
    return interval < SPARSEST_INTERVAL ? interval : SPARSEST_INTERVAL;
}

/* Gives the weight of a refill that answers for `count` allocations. */
__noinline uint32_t refill_draw(walk_ref ref, uint64_t count, uint64_t interval)
{
    struct heap_state *heap = heap_of(walk_of(ref));
    if (!heap)
        return 0;
    if (count >= interval)
        return (uint32_t)count;

    /* The gaps vary, so that they cannot keep step with the pages. Two may end at one refill. */
    heap->until_sample -= (int64_t)(count * ONE_SAMPLE / interval);
    uint32_t weight = 0;
    for (uint32_t gap = 0; gap < 2 && heap->until_sample < 0; gap++) {
        heap->until_sample += ONE_SAMPLE * 7 / 8 + bpf_get_prandom_u32() % (ONE_SAMPLE / 4 + 1);
        weight += (uint32_t)interval;
    }
    return weight;
}

static __always_inline uint32_t heaviest_at(uint64_t interval)
{
    return interval > SPARSEST_INTERVAL ? (uint32_t)interval : SPARSEST_INTERVAL;
}

/* What is too much for one sample is left to the pool's next refills. If they cannot keep up it becomes `excess`,
 * which user space counts toward the total but gives to no stack. */
static __always_inline uint64_t carry(struct pool_notes *notes, uint64_t count, uint32_t heaviest, uint32_t *excess)
{
    uint64_t due = notes->carried + count;
    uint64_t taken = due < heaviest ? due : heaviest;
    uint64_t left = due - taken;
    notes->carried = left < MOST_CARRIED ? (uint32_t)left : MOST_CARRIED;
    *excess = (uint32_t)(left - notes->carried);
    return taken;
}

static __always_inline uint32_t make_up_at(uint64_t interval)
{
    return interval > LIGHTEST_MAKE_UP ? (uint32_t)interval : LIGHTEST_MAKE_UP;
}

static __always_inline struct balance *balance_at(struct heap_state *heap, uint64_t number)
{
    OPAQUE(number);
    if (!heap || number >= BALANCED_POOLS)
        return NULL;
    OPAQUE(number); /* or the address is worked out before the check */
    return &heap->balances[number];
}

/* Notes which balance the present allocation belongs to, and its turn. Pools that share a counter share a balance. */
static __always_inline struct pending_object *place(const struct walk *walk, struct heap_state *heap, uint64_t pool,
                                                    uint64_t index)
{
    struct pending_object *pending = pending_at(heap, walk->heap.pending_index);
    uint64_t number = layout_has(walk->build.layout.gc_allocated) ? 0 : pool;
    pending->balance = number < BALANCED_POOLS ? (uint32_t)number : BALANCED_POOLS;
    pending->turn = (uint32_t)(index % PATTERN_LAP);
    pending->place = index;
    return pending;
}

/* A record without weight wakes user space, which begins a burst if there is a caller, and otherwise ends it. */
__noinline int refill_set_caller(walk_ref ref, uint64_t caller)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    heap->caller = caller;
    walk->heap.object = (struct object_record){.header = walk->sample.header};
    walk->heap.object.header.kind = RECORD_OBJECT;
    return ring_send(&walk->heap.object, sizeof(walk->heap.object), true);
}

/* Calls for a burst if the present allocation's balance needs one, and gives up on one that has waited too long. */
__noinline int refill_review(walk_ref ref, uint64_t interval)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    uint32_t number = pending_at(heap, walk->heap.pending_index)->balance;
    struct balance *balance = balance_at(heap, number);
    if (!balance)
        return 0;
    uint32_t turn = bpf_get_prandom_u32();
    if (walk->heap.pace.bursts && balance_calls(balance, turn, make_up_at(interval)))
        return refill_set_caller(ref, number + 1);
    if (turn < UINT32_MAX / CHECK_INTERVALS && balance_is_hopeless(balance, turn, heaviest_at(interval)))
        heap->tally.written_off += balance_start_again(balance, balance->vain_looks);
    return 0;
}

/* Gives the weight of the present refill, after its balance has had its say. */
__noinline uint32_t refill_balance(walk_ref ref, uint64_t pool, uint64_t count, uint64_t interval)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    struct pending_object *pending = pending_at(heap, walk->heap.pending_index);
    struct balance *balance = balance_at(heap, pending->balance);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!balance || !notes)
        return refill_draw(ref, count, interval);

    /* A known pattern's sites get their shares whatever their places, so each sample keeps a place of its own. */
    if (!balance->pattern.modulus)
        pending->place -= notes->cycle_start;
    uint32_t turn = pending->turn;
    uint64_t claim = balance_earn(balance, turn, count, interval, notes->owed);
    uint32_t weight = refill_draw(ref, claim < heaviest_at(interval) ? claim : heaviest_at(interval), interval);
    const struct pattern *pattern = &balance->pattern;
    if (!pattern->modulus)
        notes->owed += (int32_t)count - (int32_t)weight;
    if (weight) {
        balance_pay(balance, turn, weight);
        return weight;
    }
    if (pattern->modulus && claim < count)
        return bpf_get_prandom_u32() % ((uint64_t)CHECK_INTERVALS * make_up_at(interval)) < count - claim ? ONLY_A_LOOK
                                                                                                          : 0;
    return pattern->looking && pattern_is_next(pattern, turn) ? ONLY_A_LOOK : 0;
}

__noinline uint32_t refill_weigh(walk_ref ref, uint64_t slot, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || now_ns < walk->heap.pace.window_start_ns || now_ns > walk->heap.pace.window_end_ns)
        return 0;
    uint64_t page = page_of(walk, slot);
    uint64_t pool = pool_of(walk, page);
    uint64_t index = walk_pool_allocations(ref, pool);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!notes || walk->faults)
        return 0;
    uint64_t count = refill_count(ref, page, pool, index);
    heap->tally.refills++;
    heap->tally.refilled += count;
    uint64_t interval = interval_now(heap, &walk->heap.pace, now_ns);
    uint32_t heaviest = heaviest_at(interval);
    uint32_t excess = 0;
    count = carry(notes, refill_scale(ref, pool, count, index), heaviest, &excess);
    place(walk, heap, pool, index);
    uint32_t weight = refill_balance(ref, pool, count, interval);
    refill_review(ref, interval);
    return weight && weight != ONLY_A_LOOK ? weight + excess : weight;
}

__noinline uint32_t refill_make_up(walk_ref ref, uint64_t slot, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    uint64_t pool = pool_of(walk, page_of(walk, slot));
    const struct pending_object *pending = place(walk, heap, pool, walk_pool_allocations(ref, pool));
    struct balance *balance = balance_at(heap, pending->balance);
    if (!balance || walk->faults)
        return 0;
    if (balance->pattern.looking)
        return ONLY_A_LOOK;
    uint32_t weight = make_up_at(interval_now(heap, &walk->heap.pace, now_ns));
    if (balance_is_due(balance, pending->turn, weight)) {
        balance_pay(balance, pending->turn, weight);
        return weight;
    }
    if (heap->caller == pending->balance + 1U && balance_withheld(balance) < weight)
        refill_set_caller(ref, 0);
    return 0;
}

/* A function of its own, or the verifier would follow each combination of the witnesses' answers. */
__noinline uint32_t refill_denial(walk_ref ref, uint64_t number, uint64_t witness)
{
    const struct balance *balance = balance_at(heap_of(walk_of(ref)), number);
    return balance && pattern_is_denied_by(&balance->pattern, witness);
}

__noinline int refill_conclude(walk_ref ref, uint64_t number)
{
    struct balance *balance = balance_at(heap_of(walk_of(ref)), number);
    if (!balance)
        return 0;
    pattern_choose(&balance->pattern);
    uint32_t denials = 0;
    for (uint32_t witness = 0; witness < PATTERN_WITNESSES; witness++)
        denials += refill_denial(ref, number, witness);
    balance_conclude(balance, denials);
    return 1;
}

__noinline int refill_observe(walk_ref ref, uint32_t index)
{
    struct heap_state *heap = heap_of(walk_of(ref));
    const struct pending_object *pending = heap ? pending_at(heap, index) : NULL;
    struct balance *balance = pending ? balance_at(heap, pending->balance) : NULL;
    if (!balance)
        return 0;
    enum finding finding = balance_observe(balance, pending->turn, (uint8_t)pending->site, pending->weight > 0);
    if (finding == FINDING_PATTERN_IS_OVER)
        heap->tally.written_off += balance_start_again(balance, 0);
    return finding == FINDING_LOOK_IS_OVER && refill_conclude(ref, pending->balance);
}
