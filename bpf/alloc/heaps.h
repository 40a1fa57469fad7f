/* What the programs that follow allocations share. Each step works on the process that the walk was opened for. */
#pragma once

#include "core/maps.h"
#include "walk/platform.h"

static __always_inline struct heap_state *heap_of(const struct walk *walk)
{
    return walk ? bpf_map_lookup_elem(&heaps, &walk->sample.header.image) : NULL;
}

static __always_inline struct pool_notes *notes_of(const struct walk *walk, uint64_t pool)
{
    struct heap_state *heap = heap_of(walk);
    if (!heap || pool >= MAX_POOLS)
        return NULL;
    OPAQUE(pool);
    return &heap->pools[pool % MAX_POOLS];
}

static __always_inline struct pending_object *pending_at(struct heap_state *heap, uint64_t index)
{
    OPAQUE(index);
    return &heap->pending[index % MAX_PENDING];
}

/* pools.c: the allocations from the page before this one. `allocated` is the pool's counter. */
uint64_t refill_count(walk_ref ref, uint64_t page, uint64_t pool, uint64_t allocated);
uint64_t refill_scale(walk_ref ref, uint64_t pool, uint64_t count, uint64_t allocated);
int refill_end_pages(walk_ref ref); /* a sweep takes the pages away */

enum {
    ONLY_A_LOOK = INT32_MAX /* in place of a weight: the site is wanted, but no sample */
};

/* alloc_sampler.c: how many allocations the one into `slot` is to stand for. 0 to pass over it. */
uint32_t refill_weigh(walk_ref ref, uint64_t slot, uint64_t now_ns);
uint32_t refill_make_up(walk_ref ref, uint64_t slot, uint64_t now_ns); /* for any allocation, in a burst */
int refill_observe(walk_ref ref, uint32_t index);                      /* a pending object's site is known */
