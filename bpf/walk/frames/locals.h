/* The part of locals.c that most samples of a server run. */
#pragma once

#include "walk/frame_cache.h"

enum {
    NO_LOCAL = 1, /* within the environment's own words */
    CACHED_LOCAL = 0x6c636c73,
};

/* An iseq's slot is seldom used again, and then for the same method only if that is loaded again. */
WALK_INLINE uint64_t local_key(const struct walk *walk, uint64_t iseq, uint64_t word)
{
    return mix(mix(walk->salt ^ CACHED_LOCAL ^ word, iseq), walk->vm.old_epoch);
}

/* walk_local_depth, without a call for a variable that this walk has found before. */
WALK_INLINE uint64_t local_depth(walk_ref ref, struct walk *walk, uint64_t iseq, uint64_t word)
{
    uint64_t depth = held_near(walk, local_key(walk, iseq, word));
    return USUALLY(depth > NO_LOCAL) ? depth : walk_local_depth(ref, iseq, word);
}
