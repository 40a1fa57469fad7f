/* Whether a sample is worth a search for a JIT's code: see top_frame.c. */
#pragma once

#include "walk/reading.h"

enum {
    /* A process whose first samples show no JIT has its stack searched only now and then, until one does. */
    EAGER_SEARCHES = 64,
    SEARCH_INTERVAL = 16,
    USES_JIT = 0xff,
};

WALK_INLINE struct jit_use *use_of_process(struct walk *walk)
{
    uint64_t index = walk->salt >> 32;
    OPAQUE(index);
    struct jit_use *use = &walk->jit.uses[index % WALK_JIT_PROCESSES];
    if (use->tag != (uint16_t)walk->salt)
        *use = (struct jit_use){.tag = (uint16_t)walk->salt};
    return use;
}

WALK_INLINE bool search_is_due(struct jit_use *use)
{
    if (use->samples == USES_JIT)
        return true;
    if (++use->samples == EAGER_SEARCHES + SEARCH_INTERVAL)
        use->samples = EAGER_SEARCHES;
    return use->samples <= EAGER_SEARCHES;
}

/* After walk_stack, with sample.interruption filled. */
WALK_INLINE bool may_be_in_jit(struct walk *walk)
{
    if (!walk->stack.top.iseq)
        return false;
    walk->jit.searches_stack = search_is_due(use_of_process(walk));
    return walk->jit.searches_stack || walk->sample.interruption.outside_binary;
}
