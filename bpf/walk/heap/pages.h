/* The pages of Ruby's heap. Each is aligned to its size, and begins with a pointer to the struct that describes it. */
#pragma once

#include "walk/frames/zjit.h"

WALK_INLINE uint64_t page_of(struct walk *walk, uint64_t object)
{
    return peek(walk, object & ~((uint64_t)walk->build.layout.page_alignment - 1));
}

/* These two are only for a Ruby whose Ractors each have an object space. */
WALK_INLINE uint64_t objspace_of(struct walk *walk, uint64_t object)
{
    return peek(walk, page_of(walk, object) + walk->build.layout.page_objspace);
}

WALK_INLINE uint64_t thread_objspace(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return peek(walk, thread_word(walk, layout->thread_ractor) + layout->ractor_objspace);
}

/* Whether the collection whose sweep is beginning has left the object alone. */
WALK_INLINE bool is_beyond_sweep(struct walk *walk, uint64_t object)
{
    return walk->heap.swept_objspace && objspace_of(walk, object) != walk->heap.swept_objspace;
}

WALK_INLINE uint32_t page_short(struct walk *walk, uint64_t page, uint32_t offset)
{
    return (uint16_t)peek32(walk, page + offset);
}

WALK_INLINE uint32_t slot_bytes_in(struct walk *walk, uint64_t page)
{
    uint32_t offset = walk->build.layout.page_slot_size;
    return layout_has(offset) ? page_short(walk, page, offset) : WALK_SLOT_BYTES;
}

/* 0 if a read has failed. */
WALK_INLINE uint64_t object_bytes_with_slot(struct walk *walk, uint64_t object, uint64_t owned_bytes)
{
    uint64_t bytes = owned_bytes + slot_bytes_in(walk, page_of(walk, object));
    return walk->faults ? 0 : bytes < UINT32_MAX ? bytes : UINT32_MAX;
}

/* An object's bit in one of its page's bitmaps, which have one for each WALK_SLOT_BYTES or, from Ruby 4.1, each slot.
 */
WALK_INLINE bool page_bit(struct walk *walk, uint64_t page, uint32_t bitmap, uint64_t object)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t slot = (object & ((uint64_t)layout->page_alignment - 1)) / WALK_SLOT_BYTES;
    if (layout_has(layout->page_slot_reciprocal)) {
        uint32_t slot_bytes = slot_bytes_in(walk, page);
        slot = slot_bytes ? (object - peek(walk, page + layout->page_start)) / slot_bytes : 0;
    }
    return peek_bits(walk, page + bitmap, (uint32_t)slot) & 1;
}

/* Where the bump allocator's cursors are in a Ractor's cache, ZJIT has its own copy of the fast path, which no probe
 * can reach and which leaves GC.stat(:total_allocated_objects) as it is. Refills still go through C. */
WALK_INLINE bool jit_allocates_uncounted(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return layout_has(layout->page_free_region) && layout_has(layout->cache_pools) && has_zjit_frames(walk);
}

WALK_INLINE uint32_t pool_count(const struct ruby_layout *layout)
{
    uint64_t count = layout_has(layout->gc_pools) ? layout->gc_pools_size / layout->pool_size : 1;
    OPAQUE(count);
    return count < MAX_POOLS ? (uint32_t)count : MAX_POOLS;
}

WALK_INLINE uint64_t pool_address(const struct walk *walk, uint64_t pool)
{
    return walk->vm.objspace + walk->build.layout.gc_pools + pool * walk->build.layout.pool_size;
}

/* The number of the pool that a page belongs to. */
WALK_INLINE uint64_t pool_of(struct walk *walk, uint64_t page)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (pool_count(layout) == 1)
        return 0;
    return (peek(walk, page + layout->page_pool) - pool_address(walk, 0)) / layout->pool_size;
}
