/* The set of tracked objects.
 *
 * Probing every free would cost as much as probing every allocation. Instead each object's mark bit is read when
 * marking ends, before the sweep frees anything, so an object is dropped before its slot is reused. The set is an array
 * in chunks from a common store, with the old objects first: a minor collection looks only at the rest. */
#include "core/live_objects.h"
#include "walk/heap/pages.h"

enum {
    STEPS_A_BATCH = 256
};

static __always_inline struct tracked_object *object_at(const struct heap_state *heap, uint32_t index)
{
    uint64_t position = index / CHUNK_OBJECTS;
    OPAQUE(position);
    uint32_t number = heap->chunks[position % MAX_HEAP_CHUNKS];
    struct heap_chunk *chunk = bpf_map_lookup_elem(&heap_chunks, &number);
    return chunk ? &chunk->objects[index % CHUNK_OBJECTS] : NULL;
}

/* False if the slot holds something else: up to Ruby 3.0, rb_gc_force_recycle frees a slot without a collection. */
static __always_inline bool measure(walk_ref ref, struct walk *walk, struct tracked_object *object)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->faults = 0;
    uint64_t flags = peek(walk, object->address);
    if (!has_type(layout, flags, object->type))
        return walk->faults;
    uint64_t bytes = settings.heap_sizes && !object->frozen ? walk_object_bytes(ref, object->address) : 0;
    if (bytes) {
        object->bytes = (uint32_t)bytes;
        object->frozen = (flags & layout->flag_frozen) != 0;
    }
    return true;
}

/* A buffer is followed to the root that has taken it over. False, with no bytes, if it was freed or has moved. */
static __always_inline bool measure_buffer(walk_ref ref, const struct walk *walk, struct tracked_object *object)
{
    uint64_t bytes = walk_buffer_bytes(ref, object->address);
    if (walk->faults)
        return true;
    bool is_same = buffer_tag(walk->heap.buffer) == object->buffer && bytes >= LARGE_OBJECT_BYTES;
    object->address = walk->heap.owner;
    object->bytes = is_same ? (uint32_t)bytes : 0;
    return is_same;
}

enum fate {
    FATE_GONE,
    FATE_KEPT,
    FATE_OLD,
};

static __always_inline enum fate sweep(walk_ref ref, struct walk *walk, struct tracked_object *object, bool measuring)
{
    const struct ruby_layout *layout = &walk->build.layout;
    /* An object that has died is still whole, and may have left its buffer to one that lives. */
    if (object->buffer && !measure_buffer(ref, walk, object))
        return FATE_GONE;
    walk->faults = 0;
    uint64_t page = page_of(walk, object->address);
    if (!page_bit(walk, page, layout->page_mark_bits, object->address)) {
        if (walk->faults)
            __sync_fetch_and_add(&state.lost_objects, 1);
        return FATE_GONE;
    }
    bool old = page_bit(walk, page, layout->page_old_bits, object->address);
    if (measuring && !object->buffer && !measure(ref, walk, object))
        return FATE_GONE;
    return old ? FATE_OLD : FATE_KEPT;
}

/* Another Ractor's object. If it has yet to meet a collection, its age stays 0. */
static __always_inline enum fate pass_over(struct walk *walk, const struct heap_state *heap,
                                           struct tracked_object *object)
{
    object->birth += object->birth == (uint32_t)heap->seen.all;
    bool old = page_bit(walk, page_of(walk, object->address), walk->build.layout.page_old_bits, object->address);
    return old ? FATE_OLD : FATE_KEPT;
}

static __always_inline void follow(struct walk *walk, struct tracked_object *object)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!has_type(layout, peek(walk, object->address), layout->type_moved))
        return;
    object->address = peek(walk, object->address + layout->moved_destination);
    object->frozen = false; /* it may have gone to a slot of another size */
}

/* Keeps an object with a chance of 1/2 and twice its weight, unless it has been thinned as often as new ones are. A
 * buffer is thinned only while it stands for few bytes. */
static __always_inline enum fate thin(const struct heap_state *heap, struct tracked_object *object)
{
    if (object->buffer
            ? (uint64_t)object->weight * object->bytes >= (uint64_t)LARGE_OBJECT_BYTES << heap->thinnings % 32
            : object->thinnings >= heap->thinnings)
        return FATE_KEPT;
    object->thinnings++;
    object->weight = object->weight <= UINT32_MAX / 2 ? object->weight * 2 : UINT32_MAX;
    return bpf_get_prandom_u32() & 1 ? FATE_KEPT : FATE_GONE;
}

static __always_inline void exchange(struct tracked_object *a, struct tracked_object *b)
{
    if (!a || !b)
        return;
    struct tracked_object held = *a;
    *a = *b;
    *b = held;
}

/* Deals with the object at walk->heap.cursor, and says whether there was one. */
__noinline int live_objects_step(walk_ref ref, uint32_t pass)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    struct tracked_object *object = heap && walk->heap.cursor < heap->count ? object_at(heap, walk->heap.cursor) : NULL;
    if (!object)
        return 0;

    enum fate fate = FATE_KEPT;
    if (pass == PASS_THIN)
        fate = thin(heap, object);
    else if (pass == PASS_FOLLOW)
        follow(walk, object);
    else if (pass == PASS_MEASURE && object->buffer)
        measure_buffer(ref, walk, object);
    else if (pass == PASS_MEASURE)
        measure(ref, walk, object);
    else if (is_beyond_sweep(walk, object->address))
        fate = pass_over(walk, heap, object);
    else
        fate = sweep(ref, walk, object, pass == PASS_SWEEP_AND_MEASURE || (settings.heap_sizes && !object->bytes));

    if (fate == FATE_GONE && walk->heap.cursor < heap->old_count) {
        struct tracked_object *last_old = object_at(heap, --heap->old_count);
        exchange(object, last_old);
        object = last_old;
    }
    if (fate == FATE_GONE) {
        exchange(object, object_at(heap, --heap->count));
        return 1;
    }
    if (fate == FATE_OLD)
        exchange(object, object_at(heap, heap->old_count++));
    walk->heap.cursor++;
    return 1;
}

__noinline int live_objects_batch(walk_ref ref, uint32_t pass)
{
    for (uint32_t step = 0; step < STEPS_A_BATCH; step++)
        if (!live_objects_step(ref, pass))
            return 0;
    return 1;
}

__noinline int live_objects_release_chunk(walk_ref ref)
{
    struct heap_state *heap = heap_of(walk_of(ref));
    if (!heap || heap->chunk_count <= heap->count / CHUNK_OBJECTS + 1)
        return 0;
    uint64_t position = --heap->chunk_count;
    OPAQUE(position);
    uint32_t number = heap->chunks[position % MAX_HEAP_CHUNKS];
    bpf_map_push_elem(&spare_chunks, &number, 0);
    return 1;
}

__noinline int live_objects_pass(walk_ref ref, uint32_t pass, uint32_t first)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!heap || first >= heap->count)
        return 0;
    __sync_fetch_and_add(&heap->version, 1);
    walk->heap.cursor = first;
    if (pass == PASS_SWEEP || pass == PASS_SWEEP_AND_MEASURE)
        heap->old_count = first;
    for (uint32_t batch = 0; batch < MAX_HEAP_CHUNKS * CHUNK_OBJECTS / STEPS_A_BATCH; batch++)
        if (!live_objects_batch(ref, pass))
            break;
    for (uint32_t chunk = 0; chunk < MAX_HEAP_CHUNKS; chunk++)
        if (!live_objects_release_chunk(ref))
            break;
    __sync_fetch_and_add(&heap->version, 1);
    return 1;
}

__noinline int live_objects_track(walk_ref ref, uint64_t address, uint64_t origin, uint32_t weight,
                                  uint32_t buffer_bytes)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    uint32_t every = buffer_bytes ? 1 : settings.heap_every;
    if (!walk || !heap || bpf_get_prandom_u32() % every != 0)
        return 0;

    bool alone = live_objects_enter(heap);
    uint32_t thinnings = buffer_bytes ? 0 : heap->thinnings % 32;
    uint64_t total = (uint64_t)weight * every << thinnings;
    uint64_t flags = flags_of(walk, address);
    struct tracked_object *object = alone && live_objects_room(heap) > 0 ? object_at(heap, heap->count) : NULL;
    if (!object) {
        __sync_fetch_and_add(&state.lost_objects, 1);
    } else if (bpf_get_prandom_u32() % (1U << thinnings) == 0) {
        *object = (struct tracked_object){
            .address = address,
            .origin = origin,
            .weight = total < UINT32_MAX ? (uint32_t)total : UINT32_MAX,
            .bytes = buffer_bytes,
            /* An old object has survived the last collection, though its buffer is newer. */
            .birth = (uint32_t)heap->seen.all - (buffer_bytes && is_old(&walk->build.layout, flags)),
            .thinnings = thinnings % 32,
            .forks = heap->forks % (1U << FORKS_BITS),
            .in_window = buffer_bytes && heap->buffers.pending.in_window,
            .type = flags & walk->build.layout.type_mask,
            .buffer = buffer_bytes ? buffer_tag(walk->heap.buffer) : 0,
        };
        heap->young_outlast_minors = buffer_bytes && heap->buffers.pending.outlasts_minors &&
                                     (heap->young_outlast_minors || heap->count == heap->old_count);
        __sync_fetch_and_add(&heap->count, 1);
    }
    live_objects_leave(heap);
    return 1;
}

__noinline int live_objects_catch_up(walk_ref ref)
{
    const struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!heap || heap->has_spaces ||
        (walk->heap.marked.all <= heap->seen.all && walk->heap.marked.compactions <= heap->seen.compactions))
        return 0;
    uint32_t certain = heap_certain_objects(heap, &walk->heap.marked);
    __sync_fetch_and_add(&state.lost_objects, heap->count - certain);
    heap->count = certain;
    heap->old_count = heap->old_count < certain ? heap->old_count : certain;
    heap->seen = walk->heap.marked;
    heap->collected_allocated = heap->objects.allocated;
    __sync_fetch_and_add(&heap->version, 2);
    return 1;
}
