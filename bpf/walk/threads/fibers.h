/* Reading fibers. Each holds its own execution context, and a thread points to that of the one it is running. */
#pragma once

#include "walk/reading.h"

enum {
    FIBER_STATUS_MASK = 3
};

#define MAX_STACK_WORDS (1ULL << 32)

/* The loaded thread's, or 0. */
WALK_INLINE uint64_t scheduler_of(const struct walk *walk)
{
    uint32_t offset = walk->build.layout.thread_scheduler;
    return layout_has(offset) && is_pointer(thread_word(walk, offset)) ? thread_word(walk, offset) : 0;
}

/* Whether thread.ec is another fiber's than the loaded thread's first. */
WALK_INLINE bool is_in_fiber(const struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t root = thread_word(walk, layout->thread_root_fiber);
    return root && root + layout->fiber_ec != walk->thread.ec && layout_has(layout->thread_root_fiber) &&
           layout_has(layout->fiber_ec);
}

/* Copies a fiber into body_copy, as far as its flags. */
WALK_INLINE bool load_fiber(struct walk *walk, uint64_t fiber)
{
    return read_at_most(walk, fiber, walk->body_copy, walk->build.layout.fiber_status / 8 + WORD, WALK_STRUCT_BYTES);
}

WALK_INLINE bool fiber_flag(const struct walk *walk, uint32_t bit)
{
    return layout_has(bit) && (bits_in(walk->body_copy, bit, WALK_STRUCT_BYTES) & 1);
}

WALK_INLINE uint32_t fiber_status(const struct walk *walk)
{
    return bits_in(walk->body_copy, walk->build.layout.fiber_status, WALK_STRUCT_BYTES) & FIBER_STATUS_MASK;
}

/* Finds the frames of the execution context at this offset in body_copy. They grow down from the end of its VM stack.
 */
WALK_INLINE bool span_of_context(const struct walk *walk, uint32_t offset, struct frame_span *span)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t words = body_word(walk, offset + layout->ec_stack_size);
    span->start = body_word(walk, offset + layout->ec_stack);
    span->top_frame = body_word(walk, offset + layout->ec_frame);
    /* The first frame of every stack is a dummy. */
    span->end_frame = span->start + words * WORD - layout->frame_size;

    /* A thread or a fiber that is starting or ending has no stack. */
    if (!span->start || !span->top_frame || span->top_frame == span->end_frame + layout->frame_size)
        span->top_frame = span->end_frame = span->start = 0;
    return words < MAX_STACK_WORDS && span->top_frame >= span->start && span->top_frame <= span->end_frame &&
           (span->end_frame - span->top_frame) % layout->frame_size == 0;
}
