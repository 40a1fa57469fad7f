/* Counts the allocations that a pool has served between two of its refills, and those that a refill stands for. */
#include "alloc/heaps.h"
#include "walk/heap/pages.h"

uint32_t refill_hear_witnesses(walk_ref ref, uint64_t pool);
int refill_call_witnesses(walk_ref ref, uint64_t pool, uint64_t page);
int refill_end_page(walk_ref ref, uint64_t pool);

/* Some Rubies have several pools and only one counter. There a few slots of each page, drawn at random, bear witness:
 * the share of them that went from free to filled estimates that of the page. */
static __always_inline bool needs_witnesses(const struct ruby_layout *layout)
{
    return layout_has(layout->gc_allocated) && pool_count(layout) > 1;
}

__noinline int refill_call_witnesses(walk_ref ref, uint64_t pool, uint64_t page)
{
    struct walk *walk = walk_of(ref);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!walk || !notes)
        return 0;
    uint64_t start = peek(walk, page + walk->build.layout.page_start);
    uint64_t slot_bytes = slot_bytes_in(walk, page);
    notes->page_slots = page_short(walk, page, walk->build.layout.page_total_slots);
    for (uint32_t index = 0; index < POOL_WITNESSES; index++) {
        uint64_t slot = start + bpf_get_prandom_u32() % notes->page_slots * slot_bytes;
        notes->witnesses[index] = peek(walk, slot) ? 0 : slot;
    }
    return 1;
}

__noinline uint32_t refill_hear_witnesses(walk_ref ref, uint64_t pool)
{
    struct walk *walk = walk_of(ref);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!walk || !notes)
        return 0;
    for (uint32_t index = 0; index < POOL_WITNESSES; index++) {
        if (flags_of(walk, notes->witnesses[index]))
            notes->allocated += notes->page_slots;
        notes->witnesses[index] = 0;
    }
    return (uint32_t)(notes->allocated / POOL_WITNESSES);
}

__noinline int refill_end_page(walk_ref ref, uint64_t pool)
{
    const struct walk *walk = walk_of(ref);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!walk || !notes)
        return 0;
    notes->cycle_start = walk_pool_allocations(ref, pool);
    return needs_witnesses(&walk->build.layout) && refill_hear_witnesses(ref, pool);
}

__noinline int refill_end_pages(walk_ref ref)
{
    const struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    for (uint32_t pool = 0, pools = pool_count(&walk->build.layout); pool < pools; pool++)
        refill_end_page(ref, pool);
    return 1;
}

__noinline uint64_t refill_count(walk_ref ref, uint64_t page, uint64_t pool, uint64_t allocated)
{
    struct walk *walk = walk_of(ref);
    struct pool_notes *notes = notes_of(walk, pool);
    if (!walk || !notes)
        return 0;
    if (needs_witnesses(&walk->build.layout)) {
        uint32_t witnessed = refill_hear_witnesses(ref, pool);
        notes->allocated = 0;
        refill_call_witnesses(ref, pool, page);
        return witnessed;
    }

    uint64_t count = allocated > notes->allocated ? allocated - notes->allocated : 0;
    if (notes->window != walk->heap.pace.window) {
        /* Refills went unseen while the probe was out: one after each collection, and one for each page. */
        uint32_t collections = (uint32_t)walk->vm.collections.all - notes->collections;
        uint32_t page_slots = page_short(walk, page, walk->build.layout.page_total_slots);
        count /= collections ? collections : 1;
        count = count < page_slots ? count : page_slots;
    }
    notes->allocated = allocated;
    notes->collections = (uint32_t)walk->vm.collections.all;
    notes->window = walk->heap.pace.window;
    return count;
}

/* A window stands for the time around it, which is right on average. But one that falls on a collection, or while the
 * process is kept off the CPU, holds few allocations, and a young program has too few windows to even that out. So
 * there each window answers for the allocations that were really made since the last, a little faster than they came.
 */
__noinline uint64_t refill_scale(walk_ref ref, uint64_t pool, uint64_t count, uint64_t allocated)
{
    const struct walk *walk = walk_of(ref);
    struct pool_notes *notes = walk ? notes_of(walk, layout_has(walk->build.layout.gc_allocated) ? 0 : pool) : NULL;
    if (!notes)
        return 0;
    uint64_t scaled = count * walk->heap.pace.scale / FULL_DUTY;
    if (!walk->heap.pace.young)
        return scaled;

    if (notes->counter_window && notes->counter_window != walk->heap.pace.window && allocated > notes->counter + count)
        notes->unseen += allocated - notes->counter - count;
    notes->counter_window = walk->heap.pace.window;
    notes->counter = allocated;
    uint64_t most = 2 * scaled - count;
    uint64_t extra = notes->unseen < most ? notes->unseen : most;
    notes->unseen -= extra;
    return count + extra;
}
