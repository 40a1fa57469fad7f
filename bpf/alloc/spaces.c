#include "alloc/spaces.h"

#include "core/tasks.h"
#include "walk/heap/pages.h"

enum {
    SPACE_WAYS = 16, /* the entries that an object space may have */
    SPACE_IN_USE_NS = 1 << 30,
    /* The holder may be in a pass over a full set, or preempted. */
    LONGEST_WAIT_NS = 50 * 1000 * 1000,
    SPINS = 128, /* of each of three nested loops */
};

enum lock_result {
    LOCK_REFUSED,
    LOCK_BUSY,
    LOCK_TAKEN,
};

static __always_inline uint64_t tag_of(const struct walk *walk)
{
    return mix(mix(walk->sample.header.image.born_ns, walk->sample.header.image.pid), walk->vm.objspace) | 1;
}

/* Makes it the walk's entry if it is the best so far. Tells whether it is the object space's own. */
__noinline int spaces_consider(walk_ref ref, uint32_t index)
{
    struct walk *walk = walk_of(ref);
    const struct space_state *space = bpf_map_lookup_elem(&spaces, &index);
    if (!walk || !space)
        return 0;
    bool is_own = space->tag == tag_of(walk);
    if (is_own || space->used_ns < walk->heap.space_used_ns) {
        walk->heap.space = index;
        walk->heap.space_used_ns = space->used_ns;
    }
    return is_own;
}

/* Finds the entry of the walk's object space, or takes the one that has been unused for longest. */
__noinline int spaces_find(walk_ref ref, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    uint64_t tag = tag_of(walk);
    walk->heap.space_used_ns = UINT64_MAX;
    for (uint32_t way = 0; way < SPACE_WAYS; way++)
        if (spaces_consider(ref, (uint32_t)((tag >> 32) + way) % MAX_SPACES))
            break;
    struct space_state *space = space_of(walk);
    if (!space)
        return 0;
    if (space->tag != tag) {
        /* Its owner may take the end of a sweep for a start, and drop young objects. */
        if (space->tag && space->used_ns + SPACE_IN_USE_NS > now_ns)
            __sync_fetch_and_add(&state.lost_objects, 1);
        space->tag = tag;
        space->swept = (struct gc_counts){UINT64_MAX, UINT64_MAX, 0};
        for (uint32_t pool = 0; pool < MAX_POOLS; pool++)
            space->pools[pool] = (struct pool_state){0};
    }
    space->used_ns = now_ns;
    return 1;
}

__noinline int spaces_are_followed(walk_ref ref, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || !layout_has(walk->build.layout.ractor_objspace))
        return 0;
    if (heap->has_spaces)
        return 1;
    if (!has_several_ractors(walk) && !peek(walk, walk->vm.address + walk->build.layout.vm_zombie_count))
        return 0;
    struct space_state *space = spaces_find(ref, now_ns) ? space_of(walk) : NULL;
    if (space)
        space->swept = heap->seen;
    heap->has_spaces = 1;
    return 1;
}

__noinline int spaces_enter_by_slot(walk_ref ref, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    if (!walk || !walk_enter_objspace(ref, objspace_of(walk, walk->heap.slot)) || !spaces_find(ref, now_ns))
        return 0;
    /* The entry may be from an object space that had this address before. */
    walk_count_collections(ref);
    struct space_state *space = space_of(walk);
    if (space)
        space->swept = walk->heap.marked;
    return 1;
}

__noinline int spaces_begin_sweep(walk_ref ref, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    if (!walk_find_thread(ref, current_thread_pointer(), now_ns) || !walk_enter_objspace(ref, thread_objspace(walk))) {
        __sync_fetch_and_add(&heap->missed_majors, 1);
        return 0;
    }
    struct space_state *space = gc_flag(walk, layout->gc_running) && spaces_find(ref, now_ns) ? space_of(walk) : NULL;
    if (!space)
        return 0;
    /* A global collection is counted as a major one before it marks, and among all of them only at its end. */
    bool is_global = gc_flag(walk, layout->gc_global);
    bool begins =
        is_global ? walk->vm.collections.major != space->swept.major : walk->vm.collections.all != space->swept.all;
    space->swept = walk->vm.collections;
    walk->heap.swept_objspace = is_global ? 0 : walk->vm.objspace;
    return begins;
}

/* Spins for a few microseconds at most. */
__noinline int spaces_try_lock(walk_ref ref, uint64_t until_ns)
{
    struct heap_state *heap = heap_of(walk_of(ref));
    if (!heap)
        return LOCK_REFUSED;
    for (uint32_t spin = 0; spin < SPINS && *(volatile uint32_t *)&heap->writers; spin++)
        if (clock_now() > until_ns)
            return LOCK_REFUSED;
    if (live_objects_enter(heap))
        return LOCK_TAKEN;
    live_objects_leave(heap);
    return LOCK_BUSY;
}

__noinline int spaces_try_lock_often(walk_ref ref, uint64_t until_ns)
{
    int result = LOCK_BUSY;
    for (uint32_t count = 0; count < SPINS && result == LOCK_BUSY; count++)
        result = spaces_try_lock(ref, until_ns);
    return result;
}

__noinline int spaces_lock(walk_ref ref)
{
    uint64_t until_ns = clock_now() + LONGEST_WAIT_NS;
    int result = LOCK_BUSY;
    for (uint32_t count = 0; count < SPINS && result == LOCK_BUSY; count++)
        result = spaces_try_lock_often(ref, until_ns);
    return result == LOCK_TAKEN;
}
