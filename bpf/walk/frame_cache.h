/* The fast way into the frame cache, which every frame of every sample takes. */
#pragma once

#include "walk/reading.h"

/* The number of a frame's rules is in the top byte of its value in the cache, above its epoch or its stamp. In its hot
 * tag it replaces the low byte, shifted to make the tag even. So no such frame passes for an ordinary one. Nor
 * does one whose owner is anonymous, and may be named at any time. */
enum {
    RULE_BITS = 8,
    RULE_SHIFT = 64 - RULE_BITS,
    RULE_MASK = (1 << RULE_BITS) - 1,
    RULE_ANONYMOUS = LABEL_MAX_METHODS, /* which is 0 in a tag */
};

WALK_INLINE uint32_t rule_in_tag(uint32_t tag)
{
    return tag & 1 ? 0 : ((tag - 1) & RULE_MASK) / 2 + 1;
}

WALK_INLINE bool is_same_tag(uint32_t held, uint32_t plain)
{
    uint32_t ignored = ((held & 1) - 1) & RULE_MASK;
    return ((held ^ plain) & ~ignored) == 0;
}

WALK_INLINE uint64_t *hot_set_of(struct walk *walk, uint64_t key)
{
    struct hot_table *table = platform_hot_table(walk);
    uint64_t index = key >> 40;
    OPAQUE(index);
    return table ? table->sets[index % WALK_HOT_SETS] : NULL;
}

/* Never 0, which marks a free way. */
WALK_INLINE uint32_t hot_tag(uint64_t key, uint64_t epoch)
{
    return (uint32_t)(mix(key, epoch) >> 32) | 1;
}

/* Gives the key's tag if it is in the hot table, else 0. */
WALK_INLINE uint32_t find_hot(struct walk *walk, uint64_t key)
{
    const uint64_t *set = hot_set_of(walk, key);
    uint32_t old = hot_tag(key, walk->vm.old_epoch);
    uint32_t young = hot_tag(key, walk->vm.young_epoch);
    for (uint32_t way = 0; set && way < FRAME_CACHE_WAYS; way++) {
        uint32_t tag = (uint32_t)set[way];
        if (is_same_tag(tag, old) || is_same_tag(tag, young))
            return tag;
    }
    return 0;
}

/* The walk's own few entries, which a sample fetches whole. Any other lookup waits for memory. */
WALK_INLINE struct cache_entry *near_entry(struct walk *walk, uint64_t key)
{
    uint64_t index = key >> 32;
    OPAQUE(index);
    return &walk->near[index % WALK_NEAR_ENTRIES];
}

WALK_INLINE uint64_t held_near(struct walk *walk, uint64_t key)
{
    const struct cache_entry *near = near_entry(walk, key);
    return RARELY(near->key != key) ? 0 : near->value;
}

WALK_INLINE uint64_t keep_near(struct walk *walk, uint64_t key, uint64_t value)
{
    *near_entry(walk, key) = (struct cache_entry){key, value};
    return value;
}

/* walk_recall, for what never changes. */
WALK_INLINE uint64_t recall_near(walk_ref ref, struct walk *walk, uint64_t key)
{
    uint64_t value = held_near(walk, key);
    return RARELY(!value) ? keep_near(walk, key, walk_recall(ref, key)) : value;
}

WALK_INLINE uint64_t word_in_chunk(uint64_t pc)
{
    return pc / WORD % CODE_CHUNK_WORDS;
}

WALK_INLINE uint64_t chunk_of(uint64_t pc)
{
    return pc & ~((uint64_t)(CODE_CHUNK_WORDS - 1) * WORD);
}

/* Of its description, which all of its chunk of code shares: see shared/lines.h. */
WALK_INLINE uint64_t frame_key(const struct walk *walk, uint64_t iseq, uint64_t pc, uint64_t method_entry)
{
    return mix(mix(mix(walk->salt, iseq), chunk_of(pc)), method_entry) & ~(uint64_t)(CODE_CHUNK_WORDS - 1);
}

/* For which the loaded method's entry stays the same one. */
WALK_INLINE uint64_t epoch_of_method(const struct walk *walk)
{
    return is_old(&walk->build.layout, walk->method.flags) ? walk->vm.old_epoch : walk->vm.young_epoch;
}

WALK_INLINE uint64_t owner_key(const struct walk *walk, uint64_t owner)
{
    return mix(walk->salt, owner);
}

WALK_INLINE struct anonymous_owner *anonymous_owner_at(struct walk *walk, uint64_t key)
{
    uint64_t index = key >> 32;
    OPAQUE(index);
    return &walk->anonymous[index % WALK_ANONYMOUS_OWNERS];
}

WALK_INLINE uint64_t *recent_pair(struct walk *walk, uint64_t key)
{
    uint64_t index = key >> 32;
    OPAQUE(index);
    return &walk->stack.recent[index % WALK_RECENT_PAIRS];
}

WALK_INLINE void make_recent(uint64_t *pair, uint32_t tag)
{
    *pair = *pair << 32 | tag;
}

/* Gives a frame's tag, or 0, and makes it recent. */
WALK_INLINE uint32_t hot_frame_tag(struct walk *walk, uint64_t key)
{
    uint64_t *pair = recent_pair(walk, key);
    uint32_t old = hot_tag(key, walk->vm.old_epoch);
    uint32_t newer = (uint32_t)*pair, older = (uint32_t)(*pair >> 32);
    if (is_same_tag(newer, old))
        return newer;
    uint32_t tag = is_same_tag(older, old) ? older : find_hot(walk, key);
    if (tag)
        make_recent(pair, tag);
    return tag;
}
