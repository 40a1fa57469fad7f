/* The cache of what has been described, and the sending of descriptions.
 *
 * It is set-associative, and has no locks: a lookup touches one cache line, and an entry that is pushed
 * out only costs a second description. */
#include "walk/frame_cache.h"

WALK_STEP uint64_t walk_recall(walk_ref ref, uint64_t key)
{
    struct walk *walk = step_walk(ref);
    const struct cache_bucket *bucket = platform_bucket(walk, key);
    if (!bucket)
        return 0;
    for (uint32_t way = 0; way < FRAME_CACHE_WAYS; way++)
        if (bucket->ways[way].key == key)
            return bucket->ways[way].value;
    return 0;
}

WALK_STEP int walk_remember(walk_ref ref, uint64_t key, uint64_t value)
{
    struct walk *walk = step_walk(ref);
    struct cache_bucket *bucket = platform_bucket(walk, key);
    if (!bucket)
        return 0;

    /* The clock picks the victim, so that two hot keys cannot keep pushing each other out. */
    uint64_t chosen = mix(walk->sample.time_ns, key) >> 32;
    for (uint32_t way = 0; way < FRAME_CACHE_WAYS; way++) {
        if (bucket->ways[way].key == key || !bucket->ways[way].key) {
            chosen = way;
            break;
        }
    }
    OPAQUE(chosen);
    chosen %= FRAME_CACHE_WAYS;

    /* In this order another CPU never sees a key beside the value of the key that it replaces. */
    volatile uint64_t *stored_key = &bucket->ways[chosen].key;
    volatile uint64_t *stored_value = &bucket->ways[chosen].value;
    *stored_value = 0;
    *stored_key = key;
    *stored_value = value;
    return 1;
}

/* The key's entry of an earlier epoch gives way, or else the oldest. */
WALK_STEP int walk_make_hot(walk_ref ref, uint64_t key, uint64_t epoch, uint64_t stamp)
{
    struct walk *walk = step_walk(ref);
    volatile uint64_t *set = hot_set_of(walk, key);
    if (!set)
        return 0;
    uint32_t rule = (uint32_t)(epoch >> RULE_SHIFT);
    uint32_t tag = hot_tag(key, epoch << RULE_BITS >> RULE_BITS);
    uint64_t stamp_tag = hot_tag(key, ~stamp);
    uint64_t entry = stamp_tag << 32 | (rule ? (tag & ~(uint32_t)RULE_MASK) | (rule << 1 & RULE_MASK) : tag);
    if (stamp)
        make_recent(recent_pair(walk, key), (uint32_t)entry);
    for (uint32_t way = 0; way < FRAME_CACHE_WAYS; way++) {
        uint64_t displaced = set[way];
        set[way] = entry;
        if (displaced >> 32 == stamp_tag)
            break;
        entry = displaced;
    }
    return 1;
}

WALK_STEP int walk_forget(walk_ref ref, uint64_t key)
{
    volatile uint64_t *set = hot_set_of(step_walk(ref), key);
    for (uint32_t way = 0; set && way < FRAME_CACHE_WAYS; way++)
        set[way] = 0;
    return walk_remember(ref, key, 0);
}

/* What the frame cache holds, if the hot table can tell; else 0. */
WALK_INLINE uint64_t held_under_stamp(struct walk *walk, uint64_t key, uint64_t stamp)
{
    const volatile uint64_t *set = stamp ? hot_set_of(walk, key) : NULL;
    for (uint32_t way = 0; set && way < FRAME_CACHE_WAYS; way++) {
        uint64_t entry = set[way];
        if (entry >> 32 == hot_tag(key, ~stamp))
            return stamp | (uint64_t)rule_in_tag((uint32_t)entry) << RULE_SHIFT;
    }
    return 0;
}

WALK_STEP int walk_need_of(walk_ref ref, uint64_t key, uint64_t stamp)
{
    struct walk *walk = step_walk(ref);
    uint64_t held = held_under_stamp(walk, key, stamp);
    if (!held)
        held = walk_recall(ref, key);
    uint64_t rule = held >> RULE_SHIFT;
    held ^= rule << RULE_SHIFT;
    if (held && held == stamp)
        held = epoch_of_method(walk);
    else
        stamp = 0;
    if ((held != walk->vm.old_epoch && held != walk->vm.young_epoch) ||
        !walk_make_hot(ref, key, held | rule << RULE_SHIFT, stamp))
        return NEED_DESCRIPTION;
    if (rule == RULE_ANONYMOUS)
        return NEED_OWNER_CHECK;
    walk->naming.rule = (uint32_t)rule;
    return NEED_NOTHING;
}

WALK_STEP int walk_begin_description(walk_ref ref, uint32_t kind)
{
    struct walk *walk = step_walk(ref);
    clear_words(&walk->description, offsetof(struct description, bytes));
    walk->description.header = walk->sample.header;
    walk->description.header.kind = kind;
    walk->faults = walk->naming.may_get_name = walk->naming.rule = 0;
    return 1;
}

/* True if naming it takes something that user space can only learn while the process lives. */
WALK_INLINE bool needs_live_process(const struct walk *walk)
{
    const struct description *description = &walk->description;

    if (description->flags & FRAME_PAGED_OUT)
        return true;
    if ((description->flags & FRAME_C_METHOD) && description->address && !walk_in_binary(walk, description->address))
        return true;
    for (uint32_t slot = 0; slot < TEXT_SLOTS; slot++)
        if (description->texts[slot].encoding > ENCODING_US_ASCII)
            return true;
    return false;
}

WALK_STEP int walk_send_description(walk_ref ref, uint64_t key, uint64_t epoch, uint64_t stamp)
{
    struct walk *walk = step_walk(ref);
    walk->description.key = key;
    bool urgent = needs_live_process(walk);

    uint64_t size = offsetof(struct description, bytes) + (uint64_t)walk->description.byte_count;
    if (!platform_emit(ref, size, urgent)) {
        walk->dropped = 1;
        return 0;
    }
    uint64_t rule = (uint64_t)(walk->naming.may_get_name ? RULE_ANONYMOUS : walk->naming.rule) << RULE_SHIFT;
    return !epoch ||
           (walk_make_hot(ref, key, epoch | rule, stamp) && walk_remember(ref, key, (stamp ? stamp : epoch) | rule));
}
