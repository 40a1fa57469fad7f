/* See request_clocks.h. */
#include "core/threads/request_clocks.h"

#include "core/ring.h"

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
    request->mark.build = walk->owner.build_tag % MAX_BUILDS;
    if (!object && !is_over) {
        if (sample->header.kind != RECORD_WAIT)
            return 0;
        request->mark.kind = MARK_NONE;
    }
    return request_clock_turn(sample->header.tid, object, is_over, sample->time_ns);
}
