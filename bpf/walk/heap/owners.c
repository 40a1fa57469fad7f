/* Finds the objects that own large buffers: see shared/buffers.h. */
#include "walk/heap/pages.h"

#define USER_SPACE_END (UINT64_C(1) << 52)

WALK_INLINE bool may_be_mapped(uint64_t word)
{
    return is_pointer(word) && word >> 16 != 0 && word < USER_SPACE_END;
}

WALK_STEP uint64_t walk_buffer_bytes(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    walk->faults = 0;
    uint64_t bytes = walk_owned_bytes(ref, object);
    if (walk->heap.shared_root) {
        object = walk->heap.shared_root;
        bytes = walk_owned_bytes(ref, object);
    }
    walk->heap.owner = object;
    return object_bytes_with_slot(walk, object, bytes);
}

/* A word points into a page if the page's struct points back to it. */
WALK_STEP uint64_t walk_slot_at(walk_ref ref, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t page = may_be_mapped(word) && !walk_in_binary(walk, word) ? page_of(walk, word) : 0;
    uint64_t start = may_be_mapped(page) ? peek(walk, page + layout->page_start) : 0;
    if (start > word || (start ^ word) >= layout->page_alignment)
        return 0;
    uint64_t slot_bytes = slot_bytes_in(walk, page);
    uint64_t index = slot_bytes ? (word - start) / slot_bytes : UINT64_MAX;
    return index < page_short(walk, page, layout->page_total_slots) ? start + index * slot_bytes : 0;
}
