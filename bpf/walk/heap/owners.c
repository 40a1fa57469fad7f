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

/* A block is a page if the struct that it points to points back into it. */
WALK_INLINE struct known_block examine_block(struct walk *walk, uint64_t address)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t page = peek(walk, address);
    uint64_t offset = (may_be_mapped(page) ? peek(walk, page + layout->page_start) : 0) - address;
    if (offset >= layout->page_alignment)
        return (struct known_block){.address = address};
    return (struct known_block){address, (uint16_t)offset, (uint16_t)slot_bytes_in(walk, page),
                                page_short(walk, page, layout->page_total_slots)};
}

WALK_STEP uint64_t walk_slot_at(walk_ref ref, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    if (!may_be_mapped(word) || walk_in_binary(walk, word))
        return 0;
    uint64_t address = word & ~((uint64_t)walk->build.layout.page_alignment - 1);
    uint64_t place = mix(0, address) >> 32;
    OPAQUE(place);
    struct known_block *block = &walk->blocks[place % WALK_KNOWN_BLOCKS];
    if (block->address != address)
        *block = examine_block(walk, address);
    uint64_t start = address + block->first_slot;
    uint64_t index = block->slot_bytes && word >= start ? (word - start) / block->slot_bytes : UINT64_MAX;
    return index < block->slots ? start + index * block->slot_bytes : 0;
}
