/* Where each Ractor has an object space, with pages, counters and collections of its own. That of a Ractor that has
 * ended is a zombie, until the Ractor that joins it takes over its pages and its counts of objects. */
#include "walk/reading.h"

WALK_STEP int walk_list_objspaces(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    walk->heap.next_ractor = peek(walk, walk->vm.address + walk->build.layout.vm_ractors);
    walk->heap.next_zombie = 0;
    return 1;
}

/* One that is on its way from a Ractor to the zombies, or from there to another, is missed. */
WALK_STEP uint64_t walk_next_objspace(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t node = walk->heap.next_ractor;
    if (node && node != walk->vm.address + layout->vm_ractors) {
        walk->heap.next_ractor = peek(walk, node);
        return peek(walk, node - layout->ractor_node + layout->ractor_objspace);
    }
    uint64_t index = walk->heap.next_zombie++;
    if (index >= peek(walk, walk->vm.address + layout->vm_zombie_count))
        return 0;
    uint64_t zombies = peek(walk, walk->vm.address + layout->vm_zombies);
    return peek(walk, zombies + index * layout->zombie_size + layout->zombie_objspace);
}

WALK_STEP int walk_enter_objspace(walk_ref ref, uint64_t objspace)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    walk->faults = 0;
    enter_objspace(walk, objspace);
    walk->vm.collections = (struct gc_counts){
        .all = peek(walk, objspace + layout->gc_count),
        .major = peek(walk, objspace + layout->gc_major_count),
        .compactions = layout_has(layout->gc_compact_count) ? peek(walk, objspace + layout->gc_compact_count) : 0,
    };
    return !walk->faults;
}
