/* OpenTelemetry's trace. A fiber has a stack of contexts, each with a hash that may hold a span. Its request is the
 * oldest span of the same trace that began in this process, and its ids are big-endian bytes. */
#include "walk/objects/hashes.h"
#include "walk/tracers/tracers.h"

enum {
    MAX_ENTRIES = 32,      /* of a context */
    MAX_OLD_CONTEXTS = 32, /* searched for the root */
    SPAN_ID_BYTES = 8,
    TRACE_ID_BYTES = 16,
};

WALK_STEP uint64_t walk_otel_span(walk_ref ref, uint64_t entries)
{
    struct walk *walk = step_walk(ref);
    walk_open_hash(ref, entries);
    for (uint32_t index = 0; index < MAX_ENTRIES && index < walk->hash.count; index++)
        if (walk_word_of_string(ref, walk_ivar(ref, peek(walk, key_address(walk, index)), IVAR_NAME)) ==
            WORD_CURRENT_SPAN)
            return peek(walk, key_address(walk, index) + WORD);
    return 0;
}

WALK_INLINE uint64_t span_of(walk_ref ref, uint64_t context)
{
    return walk_otel_span(ref, walk_ivar(ref, context, IVAR_ENTRIES));
}

WALK_INLINE bool copy_id(walk_ref ref, struct walk *walk, uint64_t string, uint32_t length)
{
    return copy_padded(ref, walk, RECORD_ENDPOINT, string, 0) && walk->description.byte_count == length;
}

/* Fills in tracing.id with the trace's, and the id of tracing.request with the span's. False for a span that only
 * stands for one in another process, and for the invalid span. */
WALK_LOCAL_STEP int walk_otel_ids(walk_ref ref, uint64_t span)
{
    struct walk *walk = step_walk(ref);
    uint64_t context = walk_ivar(ref, span, IVAR_CONTEXT);
    if (!copy_id(ref, walk, walk_ivar(ref, context, IVAR_TRACE_ID), TRACE_ID_BYTES))
        return 0;
    walk->tracing.id.high = __builtin_bswap64(copied_word(walk, 0));
    walk->tracing.id.low = __builtin_bswap64(copied_word(walk, 1));
    if (!copy_id(ref, walk, walk_ivar(ref, context, IVAR_SPAN_ID), SPAN_ID_BYTES))
        return 0;
    walk->tracing.request.root_span_id = __builtin_bswap64(copied_word(walk, 0));
    uint64_t remote = walk_ivar(ref, context, IVAR_REMOTE);
    return walk->tracing.request.root_span_id && !walk->faults && (!remote || remote == walk->build.layout.nil);
}

WALK_INLINE uint64_t array_length(struct walk *walk, uint64_t array)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = flags_of(walk, array);
    if (!has_type(layout, flags, layout->type_array))
        return 0;
    return flags & layout->array_is_embedded ? (flags & layout->array_length_mask) >> (layout->array_length_shift % 64)
                                             : peek(walk, array + layout->array_length);
}

WALK_STEP uint64_t walk_otel_root(walk_ref ref, uint64_t contexts)
{
    struct walk *walk = step_walk(ref);
    uint64_t depth = array_length(walk, contexts);
    uint64_t span = depth ? span_of(ref, walk_array_entry(ref, contexts, depth - 1)) : 0;
    if (!span || !walk_otel_ids(ref, span))
        return 0;
    struct trace_facts *trace = &walk->sample.trace;
    trace->trace_id = walk->tracing.id;
    trace->span_id = walk->tracing.request.root_span_id;

    for (uint64_t index = 0; index < MAX_OLD_CONTEXTS; index++) {
        walk->tracing.mark = (struct request_mark){.place = contexts, .offset = index * WORD, .kind = MARK_ENTRY};
        walk->tracing.marked = walk_array_entry(ref, contexts, index);
        if (index + 1 >= depth)
            return span;
        uint64_t older = span_of(ref, walk->tracing.marked);
        if (walk_otel_ids(ref, older) && walk->tracing.id.low == trace->trace_id.low &&
            walk->tracing.id.high == trace->trace_id.high)
            return older;
    }
    return 0;
}

WALK_STEP uint64_t walk_otel_request(walk_ref ref, uint64_t root_span)
{
    struct walk *walk = step_walk(ref);
    if (!walk_otel_ids(ref, root_span)) {
        walk->tracing.request.root_span_id = 0;
        return 0;
    }
    uint64_t kind = ~walk_word_of_key(ref, walk_ivar(ref, root_span, IVAR_KIND));
    return kind == WORD_SERVER || kind == WORD_CONSUMER ? walk_ivar(ref, root_span, IVAR_NAME) : 0;
}
