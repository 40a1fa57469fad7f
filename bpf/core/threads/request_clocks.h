/* Keeps each thread's struct request_clock, and reports the requests that have samples or are long. */
#pragma once

#include "core/tasks.h"
#include "walk/labels/labels.h"
#include "walk/labels/request_marks.h"

/* Reports the thread's request, and starts that of `object` at its mark, or none for 0. */
int request_clock_turn(uint32_t tid, uint64_t object, uint32_t is_over, uint64_t now_ns);

/* For a sample that is not of the request on its thread's clock. */
int request_clock_follow(walk_ref ref);

static __always_inline uint64_t read_mark_word(void *context __attribute__((unused)), uint64_t address)
{
    return user_word(address);
}

static __always_inline uint64_t marked_object(const struct request_mark *mark)
{
    const struct ruby_build *build = bpf_map_lookup_elem(&builds, &mark->build);
    return build ? object_at_mark(&build->layout, mark, read_mark_word, NULL) : 0;
}

/* As the thread leaves a CPU, before its clock's phase ends. */
static __always_inline void request_clock_leave(struct thread_entry *thread, uint64_t now_ns)
{
    if (thread->request.mark.kind == MARK_NONE)
        return;
    uint64_t object = marked_object(&thread->request.mark);
    if (object != thread->request.object)
        request_clock_turn(thread->tid, object, true, now_ns);
    thread->request.span.last_ns = now_ns;
}

/* As it gets a CPU again: it has run nothing since the last look. */
static __always_inline void request_clock_arrive(struct thread_entry *thread, bool has_stack, uint64_t now_ns)
{
    thread->request.span.last_ns = now_ns;
    thread->request.sampled |= has_stack;
}

/* After the sample's request has been found, and before the sample is sent. */
static __always_inline void request_clock_sample(walk_ref ref, const struct sample_record *sample,
                                                 struct thread_entry *thread)
{
    struct request_clock *request = &thread->request;
    uint64_t id = sample->trace.frames.request.id ? sample->trace.frames.request.id : sample->trace.traced.id;
    if (id != request->span.id)
        request_clock_follow(ref);
    if (id != request->span.id)
        return;
    request->span.last_ns = sample->time_ns;
    request->sampled = 1;
    request->watched |= sample->header.kind == RECORD_WAIT;
}

static __always_inline bool request_wants_a_wait(const struct request_clock *request, uint64_t now_ns)
{
    return request->object && !request->watched && now_ns >= request->span.first_ns + LONG_REQUEST_NS;
}
