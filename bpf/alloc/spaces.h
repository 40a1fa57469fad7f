/* Follows a process whose Ractors each have an object space, and collect it while the others run on.
 *
 * From the first trap that finds more than one, the sampler's state for each is in the `spaces` map. They share the set
 * of tracked objects, of which a local collection decides only its own. A global one stops every Ractor, and has marked
 * all object spaces before it sweeps the first. */
#pragma once

#include "core/live_objects.h"

/* Tells whether the process is followed in this way, and begins to if it is time. The walk has just been opened. */
int spaces_are_followed(walk_ref ref, uint64_t now_ns);

/* Makes the walk's object space, and its state, that of the page which is being allocated from. */
int spaces_enter_by_slot(walk_ref ref, uint64_t now_ns);

/* The same for the thread that is collecting. Tells whether this is the start of a sweep: the site is passed again at
 * its end, when the marks have been cleared. */
int spaces_begin_sweep(walk_ref ref, uint64_t now_ns);

/* Waits for the lock of live_objects_enter, which is to be left only if this succeeds. */
int spaces_lock(walk_ref ref);

static __always_inline struct space_state *space_of(const struct walk *walk)
{
    uint32_t index = walk->heap.space;
    return bpf_map_lookup_elem(&spaces, &index);
}
