/* Epochs: how long an address keeps its meaning.
 *
 * Keys are made from addresses, and Ruby frees, moves and reuses the objects at them. Checking a frame's content
 * on every sample would take several reads a frame, and could still be fooled. But an object that is on a stack now
 * cannot be freed or moved before the next collection, and an old one not before the next major collection. So a
 * description holds for an epoch, made from the collector's counters, and is sent again in the next one.
 *
 * The VM counts a collection as it starts. Incremental marking still belongs to the epoch before: it frees nothing, and
 * what is on a stack meanwhile may yet be found dead.
 *
 * Where the counters cannot be read, or any of several Ractors may collect by counters of its own, an epoch is a
 * millisecond: less than it takes to leave a method, collect it, and compile and enter another at its addresses. */
#include "walk/reading.h"

enum {
    EPOCH_OLD = 1,
    EPOCH_YOUNG = 2,
    EPOCH_COUNT_SHIFT = 2,
    TIMED_EPOCH_SHIFT = 20, /* of nanoseconds */
};

WALK_INLINE void set_timed_epoch(struct walk *walk)
{
    walk->vm.old_epoch = walk->vm.young_epoch =
        platform_time_ns() >> TIMED_EPOCH_SHIFT << EPOCH_COUNT_SHIFT | EPOCH_OLD | EPOCH_YOUNG;
}

/* The main Ractor's, where each has its own. */
WALK_INLINE uint64_t main_objspace(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (USUALLY(!layout_has(layout->ractor_objspace)))
        return peek(walk, walk->vm.address + layout->vm_objspace);
    uint64_t ractor = peek(walk, walk->vm.address + layout->vm_main_ractor);
    return ractor ? peek(walk, ractor + layout->ractor_objspace) : 0;
}

WALK_STEP int walk_open(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    walk->faults = 0;
    walk->vm.address = peek(walk, walk->bias + walk->build.globals.vm_pointer);
    if (!walk->vm.address)
        return 0;
    if (RARELY(!layout_has(layout->gc_count))) {
        walk->vm = (struct vm_state){.address = walk->vm.address};
        set_timed_epoch(walk);
        return 1;
    }
    uint64_t objspace = main_objspace(walk);
    if (!objspace)
        return 0;

    enter_objspace(walk, objspace);
    bool marking = gc_mode_of(walk) == layout->gc_mode_marking && gc_flag(walk, layout->gc_incremental);

    /* The counters stand together, from gc_major_count to gc_count. */
    uint8_t *counters = walk->body_copy;
    uint32_t first = layout->gc_major_count;
    read_at_most(walk, objspace + first, counters, (uint64_t)layout->gc_count - first + WORD, WALK_GC_COUNTER_BYTES);
    uint64_t major = word_in(counters, 0, WALK_GC_COUNTER_BYTES);
    uint64_t all = word_in(counters, layout->gc_count - first, WALK_GC_COUNTER_BYTES);
    uint64_t compactions = layout_has(layout->gc_compact_count)
                               ? word_in(counters, layout->gc_compact_count - first, WALK_GC_COUNTER_BYTES)
                               : 0;

    walk->vm.collections = (struct gc_counts){all, major, compactions};
    walk->vm.old_epoch = (major + compactions + !marking) << EPOCH_COUNT_SHIFT | EPOCH_OLD;
    walk->vm.young_epoch = (all + compactions + !marking) << EPOCH_COUNT_SHIFT | EPOCH_YOUNG;
    if (RARELY(layout_has(layout->ractor_objspace)) && has_several_ractors(walk))
        set_timed_epoch(walk);
    return !walk->faults;
}
