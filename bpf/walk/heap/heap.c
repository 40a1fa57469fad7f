/* The heap's counters, and the class and size of one object. */
#include "walk/frame_cache.h"
#include "walk/heap/pages.h"

enum {
    MAX_HIDDEN_ANCESTORS = 64, /* singleton classes and included modules in front of an object's class */
    PAGES_A_BATCH = 512,
    MAX_COUNTED_PAGES = 512 * PAGES_A_BATCH, /* 16 GiB */
};

WALK_STEP int walk_count_collections(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    /* The VM counts a collection as it starts, a moment before it enters the marking mode. */
    uint32_t mode = gc_mode_of(walk);
    bool marking =
        (mode == layout->gc_mode_marking || (mode != layout->gc_mode_sweeping && gc_flag(walk, layout->gc_running)));
    bool major = marking && (peek32(walk, walk->vm.objspace + layout->gc_latest_info) & layout->gc_major_mask);
    walk->heap.marked = walk->vm.collections;
    walk->heap.marked.all -= marking && walk->heap.marked.all > 0;
    walk->heap.marked.major -= major && walk->heap.marked.major > 0;
    return 1;
}

WALK_STEP uint64_t walk_pool_allocations(walk_ref ref, uint64_t pool)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (layout_has(layout->gc_allocated))
        return peek(walk, walk->vm.objspace + layout->gc_allocated);

    uint64_t count = peek(walk, pool_address(walk, pool) + layout->pool_allocated);
    if (!layout_has(layout->cache_uncounted))
        return count;

    /* Each Ractor adds its own count to the pool's in batches. Those of the others show a little late. */
    uint64_t ractor = peek(walk, main_thread_of(walk) + layout->thread_ractor);
    uint64_t caches = peek(walk, ractor + layout->ractor_cache) + layout->cache_pools;
    return count + peek(walk, caches + pool * layout->cache_pool_size + layout->cache_uncounted);
}

/* A page that was freed as it was read counts for nothing. */
WALK_STEP uint32_t walk_taken_slots_of_page(walk_ref ref, uint64_t page)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint32_t total = page_short(walk, page, layout->page_total_slots);
    uint32_t free_slots = page_short(walk, page, layout->page_free_slots);
    return free_slots <= total && total <= HEAP_PAGE_BYTES / WALK_SMALLEST_SLOT_BYTES ? total - free_slots : 0;
}

/* Of a batch of the pages that are listed from `entry` to `end`. */
WALK_STEP uint64_t walk_taken_slots(walk_ref ref, uint64_t entry, uint64_t end)
{
    struct walk *walk = step_walk(ref);
    uint64_t sum = 0;
    for (uint32_t index = 0; index < PAGES_A_BATCH && entry < end; index++, entry += WORD)
        sum += walk_taken_slots_of_page(ref, peek(walk, entry));
    return sum;
}

WALK_STEP uint64_t walk_count_freed(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    uint64_t freed = 0;
    for (uint32_t pool = 0, pools = pool_count(&walk->build.layout); pool < pools; pool++)
        freed += peek(walk, pool_address(walk, pool) + walk->build.layout.pool_freed);
    return freed;
}

/* Allocated = freed + the slots that are not free. A page counts as full from its refill, so this is too high by up to
 * a page for each pool. Another process's sweep goes on during the reading, so `freed` is taken at both ends. */
WALK_STEP int walk_count_objects_by_pages(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t freed = walk_count_freed(ref);
    uint64_t list = peek(walk, walk->vm.objspace + layout->gc_pages);
    uint64_t first = list + layout->darray_header_size, end = first + peek(walk, list + layout->darray_length) * WORD;
    if (walk->faults)
        return 0;
    uint64_t taken = 0;
    for (uint64_t done = 0; done < MAX_COUNTED_PAGES && first + done * WORD < end; done += PAGES_A_BATCH)
        taken += walk_taken_slots(ref, first + done * WORD, end);
    walk->faults = 0;
    freed = (freed + walk_count_freed(ref)) / 2;
    walk->heap.objects = (struct object_counts){.allocated = freed + taken, .freed = freed};
    return !walk->faults;
}

WALK_STEP int walk_add_objects_of(walk_ref ref, uint64_t objspace)
{
    struct walk *walk = step_walk(ref);
    uint64_t entered = walk->vm.objspace;
    walk->vm.objspace = objspace;
    walk->heap.objects.freed += walk_count_freed(ref);
    for (uint32_t pool = 0, pools = pool_count(&walk->build.layout); pool < pools; pool++)
        walk->heap.objects.allocated += walk_pool_allocations(ref, pool);
    walk->vm.objspace = entered;
    return 1;
}

WALK_STEP int walk_count_objects(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    walk->faults = 0;
    if (layout_has(layout->gc_allocated)) {
        walk->heap.objects.allocated = walk_pool_allocations(ref, 0);
        walk->heap.objects.freed = peek(walk, walk->vm.objspace + layout->gc_freed);
        return !walk->faults;
    }
    if (jit_allocates_uncounted(walk))
        return walk_count_objects_by_pages(ref);
    walk->heap.objects = (struct object_counts){0};
    if (!layout_has(layout->ractor_objspace))
        return walk_add_objects_of(ref, walk->vm.objspace) && !walk->faults;
    walk_list_objspaces(ref);
    for (uint32_t count = 0; count < WALK_MAX_OBJSPACES; count++) {
        uint64_t objspace = walk_next_objspace(ref);
        if (!objspace)
            break;
        walk_add_objects_of(ref, objspace);
    }
    return !walk->faults;
}

/* As Object#class would give it, or 0. */
WALK_STEP uint64_t walk_real_class(walk_ref ref, uint64_t class)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    for (uint32_t step = 0; step < MAX_HIDDEN_ANCESTORS; step++) {
        uint64_t flags = flags_of(walk, class);
        if (is_real_class(layout, flags))
            return class;
        if (!flags)
            return 0;
        class = superclass_of(walk, class);
    }
    return 0;
}

WALK_STEP uint64_t walk_class_key(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    /* These types have something other than their class at object_class. */
    uint64_t flags = flags_of(walk, object);
    if (!flags || has_type(layout, flags, layout->type_imemo) || has_type(layout, flags, layout->type_iclass) ||
        has_type(layout, flags, layout->type_node))
        return KEY_NONE;

    walk->faults = 0;
    uint64_t class = walk_real_class(ref, peek(walk, object + layout->object_class));
    if (!class)
        return walk->faults ? KEY_UNKNOWN : KEY_NONE;

    /* The epoch is in the key, so that a key that user space has kept never comes to mean another class. */
    uint64_t epoch = is_old(layout, peek(walk, class)) ? walk->vm.old_epoch : walk->vm.young_epoch;
    uint64_t key = mix(mix(mix(walk->salt, RECORD_CLASS), class), epoch);
    if (walk_recall(ref, key) == epoch)
        return key;

    walk_begin_description(ref, RECORD_CLASS);
    uint64_t path = walk_class_path(ref, class);
    if (!path)
        return walk->faults ? KEY_UNKNOWN : KEY_NONE;
    return walk_copy_string(ref, path, TEXT_NAME) && walk_send_description(ref, key, epoch, 0) ? key : KEY_UNKNOWN;
}

WALK_STEP uint32_t walk_object_type(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    return (uint32_t)(flags_of(walk, object) & walk->build.layout.type_mask);
}

WALK_STEP uint64_t walk_object_bytes(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    walk->faults = 0;
    return object_bytes_with_slot(walk, object, walk_owned_bytes(ref, object));
}
