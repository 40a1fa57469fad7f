/* The request that a thread is serving, read from its tracer's own objects.
 *
 * A tracer may name a request only as it ends, when no sample is likely to see it. So the request of each thread's last
 * sample is remembered, and its name is read once more when the thread has moved on. That is safe within an epoch,
 * since only the next collection can free it. */
#include "walk/frame_cache.h"
#include "walk/labels/labels.h"
#include "walk/tracers/tracers.h"

enum {
    ENDPOINT_EPOCH = 1,                         /* an endpoint's key covers its whole text, so it never goes stale */
    TRACER_MASK = TRACER_DATADOG | TRACER_OTEL, /* in the low bits of a request's address */
    KEYED_LOCALS = WALK_STRUCT_BYTES / (2 * WORD),
    CACHED_LOCALS = 0x6c6f6361,
    CACHED_REQUEST = 0x72657175,
};

WALK_INLINE void note_request(struct walk *walk, uint64_t request, uint64_t tracer)
{
    if (!walk->tracing.found && request)
        walk->tracing.found = request | tracer;
}

/* A fiber has a Datadog context for each time that the tracer was configured, and at most one is active. */
WALK_INLINE void try_datadog(walk_ref ref, struct walk *walk)
{
    walk->tracing.locals = walk->names;
    if ((walk->tracers & TRACER_DATADOG) && !walk->tracing.found)
        note_request(walk, walk_datadog_span(ref, walk_name_value(ref)), TRACER_DATADOG);
    walk->names = walk->tracing.locals;
    walk->faults = 0;
}

/* Gives 0 at the end of the fiber-locals. */
WALK_LOCAL_STEP int walk_try_local(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    uint64_t serial = walk_next_name(ref);
    if (serial == NO_MORE_NAMES)
        return 0;
    uint64_t word = walk_word_of_serial(ref, serial);
    if (word == WORD_DATADOG_CONTEXT)
        try_datadog(ref, walk);
    else if (word == WORD_OTEL_STORAGE || word == WORD_OTEL_FIRST_STORAGE)
        walk->tracing.contexts = walk_name_value(ref);
    else
        return 1;
    walk->tracing.has_tracer = 1;
    return 1;
}

/* Of the names in a table. One that is too large for a single read is also keyed by its address and the epoch. */
WALK_INLINE uint64_t locals_key(struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    read_at_most(walk, table, walk->body_copy, layout->id_table_size, WALK_STRUCT_BYTES);
    uint64_t bytes = (uint64_t)body_int(walk, layout->id_table_capacity) * layout->id_table_item_size;
    uint64_t key = mix(mix(walk->salt, CACHED_LOCALS), body_int(walk, layout->id_table_count));
    if (RARELY(bytes > WALK_STRUCT_BYTES))
        return mix(mix(key, table), walk->vm.young_epoch);
    read_at_most(walk, body_word(walk, layout->id_table_items), walk->body_copy, bytes, WALK_STRUCT_BYTES);
    uint32_t offset = 0;
    for (uint32_t step = 0; step < KEYED_LOCALS && offset < bytes; step++) {
        key = mix(key, (uint32_t)body_word(walk, offset));
        offset += layout->id_table_item_size;
    }
    return key;
}

/* A table with nothing of a tracer's is passed over until its names change. */
WALK_INLINE void search_locals(walk_ref ref, struct walk *walk, uint64_t key)
{
    if (find_hot(walk, key)) {
        keep_near(walk, key, 1);
        return;
    }
    open_id_table(walk, walk->thread.locals);
    for (uint32_t step = 0; step < MAX_NAMES; step++)
        if (!walk_try_local(ref))
            break;
    if (!walk->tracing.has_tracer && !walk->faults)
        walk_make_hot(ref, key, walk->vm.old_epoch, 0);
}

/* The running fiber's object if it may have ivars, else 0. */
WALK_INLINE uint64_t fiber_with_ivars(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t self = walk->thread.fiber ? peek(walk, walk->thread.fiber + layout->fiber_self) : 0;
    return layout_has(layout->data_fields) || (flags_of(walk, self) & layout->flag_generic_ivars) ? self : 0;
}

WALK_INLINE void try_otel(walk_ref ref, struct walk *walk, uint64_t fiber)
{
    uint64_t contexts = fiber ? walk_ivar(ref, fiber, IVAR_OTEL_CONTEXT) : 0;
    if (!is_pointer(contexts))
        contexts = walk->tracing.contexts;
    if (!is_pointer(contexts))
        return;
    walk->tracing.has_tracer = 1;
    note_request(walk, walk_otel_root(ref, contexts), TRACER_OTEL);
}

WALK_LOCAL_STEP uint64_t walk_endpoint_key(walk_ref ref, uint64_t name)
{
    struct walk *walk = step_walk(ref);
    if (!copy_padded(ref, walk, RECORD_ENDPOINT, name, ENDPOINT_MAX_BYTES) || !walk->description.byte_count)
        return KEY_NONE;
    struct text *text = &walk->description.texts[TEXT_NAME];
    if (text->length > ENDPOINT_MAX_BYTES) {
        walk->description.byte_count = text->length = ENDPOINT_MAX_BYTES;
        text->cut = 1;
    }
    uint64_t key = mix(mix(walk->salt, RECORD_ENDPOINT), (uint64_t)text->cut << 8 | text->encoding);
    for (uint32_t index = 0; index < ENDPOINT_MAX_BYTES / WORD; index++)
        key = mix(key, copied_word(walk, index));
    return walk_recall(ref, key) == ENDPOINT_EPOCH || walk_send_description(ref, key, ENDPOINT_EPOCH, 0) ? key
                                                                                                         : KEY_NONE;
}

/* Into tracing.request. Inlined, since the calls below it are as deep as they may be. */
WALK_INLINE bool read_request(walk_ref ref, struct walk *walk, uint64_t request)
{
    walk->tracing.request = (struct request){0};
    uint64_t object = request & ~(uint64_t)TRACER_MASK;
    uint64_t name = request & TRACER_DATADOG ? walk_datadog_request(ref, object) : walk_otel_request(ref, object);
    if (name && (walk->tracers & TRACE_ENDPOINTS))
        walk->tracing.request.endpoint_key = walk_endpoint_key(ref, name);
    return walk->tracing.request.root_span_id != 0;
}

WALK_INLINE void name_ended_request(walk_ref ref, struct walk *walk)
{
    uint64_t key = mix(mix(mix(walk->salt, CACHED_REQUEST), walk->thread.address), walk->vm.young_epoch);
    uint64_t last = walk_recall(ref, key);
    if (last == walk->tracing.found)
        return;
    walk_remember(ref, key, walk->tracing.found);
    if (last && read_request(ref, walk, last))
        walk->sample.trace.ended = walk->tracing.request;
}

WALK_STEP int walk_may_be_traced(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    clear_words(&walk->sample.trace, sizeof(walk->sample.trace));
    /* A stored layout may be older than id_table_size, and than all else that is read here. */
    if (!(walk->tracers & TRACER_MASK) || !walk->build.layout.locals_in_id_table ||
        !layout_has(walk->build.layout.id_table_size))
        return 0;

    walk->tracing.fiber = walk->tracers & TRACER_OTEL ? fiber_with_ivars(walk) : 0;
    walk->faults = walk->items_searched = 0;
    uint64_t key = walk->thread.locals ? locals_key(walk, walk->thread.locals) : 0;
    walk->tracing.locals_key = key && !held_near(walk, key) ? key : 0;
    return walk->tracing.locals_key || walk->tracing.fiber;
}

WALK_STEP int walk_tracers(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct trace_facts *trace = &walk->sample.trace;
    walk->tracing.found = walk->tracing.contexts = walk->tracing.has_tracer = 0;
    if (walk->tracing.locals_key)
        search_locals(ref, walk, walk->tracing.locals_key);
    if (walk->tracing.found)
        walk->tracing.found = walk_datadog_root(ref, walk->tracing.found & ~(uint64_t)TRACER_MASK);
    if ((walk->tracers & TRACER_OTEL) && !walk->tracing.found)
        try_otel(ref, walk, walk->tracing.fiber);
    if (walk->tracing.found && read_request(ref, walk, walk->tracing.found)) {
        trace->request = walk->tracing.request;
        trace->traced.frame = walk->tracing.mark.place;
        trace->traced.id = request_id(walk->tracing.mark.place, walk->tracing.marked);
    }
    if (walk->tracing.has_tracer && (walk->tracers & TRACE_ENDPOINTS))
        name_ended_request(ref, walk);
    return trace->request.root_span_id != 0;
}
