/* Counts the allocations that a refill stands for. */
#include "alloc/alloc_sampler.h"
#include "walk/heap/pages.h"

/* Ruby 3.2 has several pools and one counter, and 4.1's ZJIT may pass the counters by. There a page's allocations are
 * estimated from WATCHED_SLOTS random slots: page_slots × the share of them that went from free to filled. */
static __always_inline bool lacks_own_counter(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return (layout_has(layout->gc_allocated) && pool_count(layout) > 1) || jit_allocates_uncounted(walk);
}

static __always_inline void watch_page(struct walk *walk, struct pool_state *own, uint64_t page)
{
    uint64_t start = peek(walk, page + walk->build.layout.page_start);
    uint64_t slot_bytes = slot_bytes_in(walk, page);
    own->filled = 0;
    own->page_slots = page_short(walk, page, walk->build.layout.page_total_slots);
    for (uint32_t index = 0; index < WATCHED_SLOTS; index++) {
        uint64_t slot = start + bpf_get_prandom_u32() % own->page_slots * slot_bytes;
        own->watched[index] = peek(walk, slot) ? 0 : slot;
    }
}

__noinline int pool_check_watched(walk_ref ref, uint64_t pool)
{
    struct walk *walk = walk_of(ref);
    struct pool_state *own = pool_state_of(walk, pool);
    if (!walk || !own)
        return 0;
    for (uint32_t index = 0; index < WATCHED_SLOTS; index++) {
        if (flags_of(walk, own->watched[index]))
            own->filled += own->page_slots;
        own->watched[index] = 0;
    }
    return 1;
}

__noinline int pool_end_cycle(walk_ref ref, uint64_t pool)
{
    struct walk *walk = walk_of(ref);
    struct pool_state *own = pool_state_of(walk, pool);
    if (!walk || !own)
        return 0;
    own->cycle_start = walk_pool_allocations(ref, pool);
    return lacks_own_counter(walk) && pool_check_watched(ref, pool);
}

__noinline uint64_t pool_count_refill(walk_ref ref, uint64_t page, uint64_t pool, uint64_t allocated)
{
    struct walk *walk = walk_of(ref);
    struct pool_state *own = pool_state_of(walk, pool);
    if (!walk || !own)
        return 0;
    if (lacks_own_counter(walk)) {
        pool_check_watched(ref, pool);
        uint32_t estimate = own->filled / WATCHED_SLOTS;
        watch_page(walk, own, page);
        return estimate;
    }

    uint64_t count = allocated > own->allocated ? allocated - own->allocated : 0;
    uint32_t page_slots = page_short(walk, page, walk->build.layout.page_total_slots);
    if (own->window != walk->heap.pace.window) {
        /* Refills went unseen between the windows: at least one after each collection, and one for each page. */
        uint32_t collections = (uint32_t)walk->vm.collections.all - own->collections;
        count /= collections ? collections : 1;
    }
    /* An object space also adds the counts of each Ractor that it joins to its own. */
    if (count > page_slots && (own->window != walk->heap.pace.window || layout_has(walk->build.layout.ractor_objspace)))
        count = page_slots;
    own->allocated = allocated;
    own->collections = (uint32_t)walk->vm.collections.all;
    own->window = walk->heap.pace.window;
    return count;
}

/* Scaling by time is right on average. But a window that falls on a collection, or while the process is off the CPU,
 * holds few allocations, and a young program has too few windows to average that out. So there the allocations that
 * the VM counted between windows are added to the following refills, up to twice the weight that time would give. */
__noinline uint64_t pool_scale_count(walk_ref ref, uint64_t pool, uint64_t count, uint64_t allocated)
{
    struct walk *walk = walk_of(ref);
    struct pool_state *own = walk ? pool_state_of(walk, lacks_own_counter(walk) ? 0 : pool) : NULL;
    const struct heap_state *heap = heap_of(walk);
    if (!own || !heap)
        return 0;
    uint64_t scaled = count * walk->heap.pace.scale / FULL_DUTY;
    if (!walk->heap.pace.young || heap->has_spaces)
        return scaled;

    if (jit_allocates_uncounted(walk))
        allocated = own->counter_window != walk->heap.pace.window && walk_count_objects(ref)
                        ? walk->heap.objects.allocated
                        : own->counter + count;
    if (own->counter_window && own->counter_window != walk->heap.pace.window && allocated > own->counter + count)
        own->unseen += allocated - own->counter - count;
    own->counter_window = walk->heap.pace.window;
    own->counter = allocated;
    uint64_t most = 2 * scaled - count;
    uint64_t extra = own->unseen < most ? own->unseen : most;
    own->unseen -= extra;
    return count + extra;
}
