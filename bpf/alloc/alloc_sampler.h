/* Chooses which allocations are sampled, and their weights. */
#pragma once

#include "alloc/spaces.h"
#include "walk/heap/pages.h"

static __always_inline struct pending_object *pending_at(struct heap_state *heap, uint64_t index)
{
    OPAQUE(index);
    return &heap->pending[index % MAX_PENDING];
}

/* Whether one cheap count numbers the process's allocations in their order, as the correction for loops needs. */
static __always_inline bool allocations_are_numbered(struct walk *walk, const struct heap_state *heap)
{
    return !heap->has_spaces && !jit_allocates_uncounted(walk);
}

/* These two tell whether the allocation into the walk's slot gets a sample, and set its pending object's weight. */
int sampler_at_refill(walk_ref ref, uint64_t now_ns);
int sampler_in_trace(walk_ref ref);

/* The weight that a pending object keeps, now that its site is known. */
uint32_t sampler_final_weight(walk_ref ref, uint32_t index);

/* pools.c. `allocated` is the pool's counter. */
uint64_t pool_count_refill(walk_ref ref, uint64_t page, uint64_t pool, uint64_t allocated); /* since its last refill */
uint64_t pool_scale_count(walk_ref ref, uint64_t pool, uint64_t count, uint64_t allocated); /* for the probe's duty */
int pool_end_cycle(walk_ref ref, uint64_t pool);                                            /* before a sweep */

static __always_inline struct pool_state *pool_state_of(const struct walk *walk, uint64_t pool)
{
    struct heap_state *heap = heap_of(walk);
    if (!heap || pool >= MAX_POOLS)
        return NULL;
    struct space_state *space = heap->has_spaces ? space_of(walk) : NULL;
    OPAQUE(pool);
    return space ? &space->pools[pool % MAX_POOLS] : &heap->pools[pool % MAX_POOLS];
}
