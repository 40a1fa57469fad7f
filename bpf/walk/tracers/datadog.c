/* The datadog gem's trace. Its request is the TraceOperation, and its ids are Integers.
 *
 * Under datadog/opentelemetry, the code in an OpenTelemetry span runs in a copy of the trace. The copy has that span's
 * id as its @parent_span_id, and the span itself in @otel_values, whose @datadog_trace is the trace that it began in.
 */
#include "walk/objects/slot.h"
#include "walk/tracers/tracers.h"

enum {
    /* BIGNUM_EMBED_LEN_MASK, a macro, starts at this FL_USER bit in every Ruby. */
    BIGNUM_LENGTH = 3,
    EMBEDDED_LENGTH_MASK = 7,
    MAX_COPIES = 48, /* searched for the root */
};

/* Into tracing.id, which stays 0 for what is no Integer of up to 128 bits. */
WALK_LOCAL_STEP int walk_read_id(walk_ref ref, uint64_t integer)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    walk->tracing.id = (struct wide_id){.low = integer & 1 ? integer >> 1 : 0};

    struct object_copy copy;
    uint64_t flags = copy_object(walk, integer, &copy);
    if (has_type(layout, flags, layout->type_bignum)) {
        bool embedded = user_bits(layout, flags, BIGNUM_EMBEDDED) & 1;
        uint64_t digits = embedded ? user_bits(layout, flags, BIGNUM_LENGTH) & EMBEDDED_LENGTH_MASK
                                   : object_word(&copy, layout->bignum_length);
        if (digits <= sizeof(walk->tracing.id) / DIGIT_BYTES)
            read_at_most(walk,
                         embedded ? integer + layout->bignum_embedded : object_word(&copy, layout->bignum_pointer),
                         &walk->tracing.id, digits * DIGIT_BYTES, sizeof(walk->tracing.id));
    }
    return (walk->tracing.id.low | walk->tracing.id.high) != 0;
}

WALK_STEP uint64_t walk_datadog_span(walk_ref ref, uint64_t context)
{
    struct walk *walk = step_walk(ref);
    uint64_t trace = walk_ivar(ref, context, IVAR_ACTIVE_TRACE);
    walk->tracing.mark = (struct request_mark){.place = walk->fields.slot, .kind = MARK_WORD};
    walk->tracing.marked = trace;
    if (!walk_read_id(ref, walk_ivar(ref, walk_ivar(ref, trace, IVAR_ACTIVE_SPAN), IVAR_ID)) &&
        !walk_read_id(ref, walk_ivar(ref, trace, IVAR_PARENT_SPAN_ID)))
        return 0;
    walk->sample.trace.span_id = walk->tracing.id.low;
    if (!walk_read_id(ref, walk_ivar(ref, trace, IVAR_ID)))
        return 0;
    walk->sample.trace.trace_id = walk->tracing.id;
    return trace;
}

/* The OpenTelemetry span that a trace is a copy for, or 0. */
WALK_INLINE uint64_t copied_for(walk_ref ref, uint64_t trace)
{
    return walk_read_id(ref, walk_ivar(ref, trace, IVAR_PARENT_SPAN_ID))
               ? walk_otel_span(ref, walk_ivar(ref, trace, IVAR_OTEL_VALUES))
               : 0;
}

/* Gives `request` for a trace with no root span, which stands for a span of another process. A root that OpenTelemetry
 * began has no type, and its kind says whether it is an endpoint. */
WALK_LOCAL_STEP uint64_t walk_older_request(walk_ref ref, uint64_t trace, uint64_t span, uint64_t request)
{
    uint64_t root = walk_ivar(ref, trace, IVAR_ROOT_SPAN);
    if (!is_pointer(root))
        return request;
    bool of_otel =
        span && walk_ivar(ref, span, IVAR_DATADOG_SPAN) == root && !is_pointer(walk_ivar(ref, root, IVAR_TYPE));
    return of_otel ? span | TRACER_OTEL : trace | TRACER_DATADOG;
}

WALK_STEP uint64_t walk_datadog_root(walk_ref ref, uint64_t trace)
{
    struct walk *walk = step_walk(ref);
    uint64_t request = 0;
    uint64_t span = 0;
    for (uint32_t copies = 0; copies < MAX_COPIES; copies++) {
        request = walk_older_request(ref, trace, span, request);
        span = copied_for(ref, trace);
        if (!span)
            return request;
        trace = walk_ivar(ref, span, IVAR_DATADOG_TRACE);
        walk_read_id(ref, walk_ivar(ref, trace, IVAR_ID));
        if (walk->tracing.id.low != walk->sample.trace.trace_id.low)
            return request;
    }
    return 0;
}

WALK_STEP uint64_t walk_datadog_request(walk_ref ref, uint64_t trace)
{
    struct walk *walk = step_walk(ref);
    uint64_t root = walk_ivar(ref, trace, IVAR_ROOT_SPAN);
    if (!walk_read_id(ref, walk_ivar(ref, root, IVAR_ID)))
        return 0;
    walk->tracing.request.root_span_id = walk->tracing.id.low;

    uint64_t type = walk_word_of_string(ref, walk_ivar(ref, root, IVAR_TYPE));
    if (type != WORD_WEB && type != WORD_PROXY && type != WORD_WORKER)
        return 0;
    uint64_t resource = walk_ivar(ref, trace, IVAR_RESOURCE);
    return is_pointer(resource) ? resource : walk_ivar(ref, root, IVAR_RESOURCE);
}
