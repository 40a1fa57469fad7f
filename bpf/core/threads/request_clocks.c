/* See request_clocks.h. */
#include "core/threads/request_clocks.h"

#include "core/ring.h"
#include "walk/labels/labels.h"

/* 0 if it cannot be read. */
static __always_inline uint64_t word_at(uint64_t address)
{
    uint64_t word;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* Control frames grow down, and one that has been popped keeps its contents. */
static __always_inline uint64_t object_in_frame(const struct ruby_layout *layout, const struct request_mark *mark)
{
    uint64_t top_frame = word_at(mark->top_frame_pointer);
    if (!top_frame || top_frame > mark->place || word_at(mark->place + layout->frame_iseq) != mark->iseq)
        return 0;
    return word_at(mark->kind == MARK_SELF ? mark->place + layout->frame_self
                                           : word_at(mark->place + layout->frame_ep) - mark->offset);
}

static __always_inline uint64_t object_in_array(const struct ruby_layout *layout, const struct request_mark *mark)
{
    uint64_t flags = word_at(mark->place);
    bool embedded = flags & layout->array_is_embedded;
    uint64_t length = embedded ? (flags & layout->array_length_mask) >> (layout->array_length_shift % 64)
                               : word_at(mark->place + layout->array_length);
    if (!has_type(layout, flags, layout->type_array) || mark->offset / WORD >= length)
        return 0;
    return word_at((embedded ? mark->place + layout->array_embedded : word_at(mark->place + layout->array_pointer)) +
                   mark->offset);
}

static __always_inline uint64_t marked_object(const struct request_mark *mark)
{
    const struct ruby_build *build = bpf_map_lookup_elem(&builds, &mark->build);
    if (!build || mark->kind == MARK_NONE)
        return 0;
    uint64_t object = mark->kind == MARK_WORD    ? word_at(mark->place)
                      : mark->kind == MARK_ENTRY ? object_in_array(&build->layout, mark)
                                                 : object_in_frame(&build->layout, mark);
    return is_pointer(object) ? object : 0;
}

__noinline int request_clock_turn(uint32_t tid, uint64_t object, uint32_t is_over, uint64_t now_ns)
{
    struct thread_entry *thread = bpf_map_lookup_elem(&threads, &tid);
    if (!thread)
        return 0;
    struct request_clock *request = &thread->request;
    if (request->object && (request->sampled || request->span.last_ns >= request->span.first_ns + LONG_REQUEST_NS)) {
        struct request_record record = {
            .header = {.image = thread->image, .kind = RECORD_REQUEST, .tid = tid},
            .clock = thread->clock,
            .span = request->span,
            .is_over = is_over,
        };
        if (!ring_send(&record, sizeof(record), false))
            __sync_fetch_and_add(&state.lost_details, 1);
    }
    request->object = object;
    request->sampled = request->watched = 0;
    request->span = (struct request_span){
        .id = object ? request_id(request->mark.place, object) : 0,
        .place = request->mark.place,
        .first_ns = now_ns,
        .last_ns = now_ns,
        .skipped_before_ns = thread->clock.spent_ns[PHASE_SKIPPED],
        .skipped_waits_before = thread->clock.skipped_waits,
    };
    return 1;
}

__noinline int request_clock_look(uint32_t tid, uint64_t now_ns)
{
    struct thread_entry *thread = bpf_map_lookup_elem(&threads, &tid);
    if (!thread)
        return 0;
    uint64_t object = marked_object(&thread->request.mark);
    if (object != thread->request.object)
        request_clock_turn(tid, object, true, now_ns);
    thread->request.span.last_ns = now_ns;
    return 1;
}

/* Gives the object of the sample's request, or 0. A rule's frame is preferred to a tracer's object. */
static __always_inline uint64_t mark_request(struct walk *walk, struct request_mark *mark)
{
    const struct ruby_layout *layout = &walk->build.layout;
    const struct frame_labels *found = &walk->sample.trace.frames;
    uint64_t frame = found->request.frame;
    if (found->request.id)
        *mark = (struct request_mark){
            .place = frame,
            .offset = word_at(frame + layout->frame_ep) - found->holder,
            .iseq = word_at(frame + layout->frame_iseq),
            .top_frame_pointer = walk->thread.ec + layout->ec_frame,
            .kind = found->holder == frame + layout->frame_self ? MARK_SELF : MARK_LOCAL,
        };
    else if (walk->sample.trace.traced.id)
        *mark = walk->tracing.mark;
    else
        return 0;
    mark->build = walk->owner.build_tag % MAX_BUILDS;
    return found->request.id ? found->object : walk->tracing.marked;
}

/* The request at the mark may only be parked, while another fiber runs. Its thread's waits are then not its own. */
__noinline int request_clock_follow(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct sample_record *sample = &walk->sample;
    struct thread_entry *thread = bpf_map_lookup_elem(&threads, &sample->header.tid);
    if (!thread || thread_is_shared(walk))
        return 0;
    struct request_clock *request = &thread->request;
    bool is_over = !request->object || marked_object(&request->mark) != request->object;
    uint64_t object = mark_request(walk, &request->mark);
    if (!object && !is_over) {
        if (sample->header.kind != RECORD_WAIT)
            return 0;
        request->mark.kind = MARK_NONE;
    }
    return request_clock_turn(sample->header.tid, object, is_over, sample->time_ns);
}
