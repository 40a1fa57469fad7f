/* Sends a sampled object or buffer to user space. */
#pragma once

#include "core/ring.h"
#include "walk/heap/pages.h"

/* Sends the walk's record as it is. One whose origin is its stack has no class. */
static __always_inline bool object_send_as(struct walk *walk, uint64_t origin)
{
    struct object_record *record = &walk->heap.object;
    record->header = walk->sample.header;
    record->header.kind = RECORD_OBJECT;
    record->origin = origin;
    bool sent = ring_send(record, sizeof(*record), false);
    if (!sent)
        __sync_fetch_and_add(&state.lost_allocations, 1);
    return sent;
}

/* The walk's record has its stack's key, its weight and its sizes. This adds its class, and its origin. It is inlined,
 * since a class's name needs all the depth of calls that the verifier allows. */
static __always_inline bool object_send(walk_ref ref, struct walk *walk, uint64_t address, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    struct object_record *record = &walk->heap.object;
    record->type = (uint8_t)(flags & layout->type_mask);
    record->imemo = has_type(layout, flags, layout->type_imemo)
                        ? (uint8_t)((flags >> (layout->flag_user_shift % 64)) & IMEMO_TYPE_MASK)
                        : 0;
    record->class_key = walk_class_key(ref, address);
    return object_send_as(walk,
                          mix(mix(record->stack_key, record->class_key), (uint64_t)record->type << 8 | record->imemo));
}
