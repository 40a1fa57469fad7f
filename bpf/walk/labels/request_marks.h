/* Where a request's object is kept, and what is there now: see shared/waits/request_clock.h. */
#pragma once

#include "walk/frames/zjit.h"

/* Gives 0 if the word cannot be read. */
typedef uint64_t (*word_reader)(void *context, uint64_t address);

WALK_INLINE uint64_t peek_word(void *walk, uint64_t address)
{
    return peek(walk, address);
}

WALK_INLINE uint64_t iseq_of_marked_frame(const struct ruby_layout *layout, const struct request_mark *mark,
                                          word_reader read, void *context)
{
    uint64_t jit_return = mark->under_zjit ? read(context, mark->place + layout->frame_jit_return) : 0;
    if (jit_return == ZJIT_C_FRAME)
        return 0;
    return read(context, jit_return ? read(context, jit_return - WORD) + layout->jit_frame_iseq
                                    : mark->place + layout->frame_iseq);
}

/* After walk_trace. Gives the object of the sample's request, or else 0 and leaves `mark` alone. A rule's frame is
 * preferred to a tracer's object. */
WALK_INLINE uint64_t mark_request(struct walk *walk, struct request_mark *mark)
{
    const struct ruby_layout *layout = &walk->build.layout;
    const struct frame_labels *found = &walk->sample.trace.frames;
    uint64_t frame = found->request.frame;
    if (found->request.id) {
        *mark = (struct request_mark){
            .place = frame,
            .offset = peek(walk, frame + layout->frame_ep) - found->holder,
            .top_frame_pointer = walk->thread.ec + layout->ec_frame,
            .kind = found->holder == frame + layout->frame_self ? MARK_SELF : MARK_LOCAL,
            .under_zjit = has_zjit_frames(walk),
        };
        mark->iseq = iseq_of_marked_frame(layout, mark, peek_word, walk);
    } else if (walk->sample.trace.traced.id) {
        *mark = walk->tracing.mark;
    } else {
        return 0;
    }
    return found->request.id ? found->object : walk->tracing.marked;
}

WALK_INLINE bool mark_is_in_frame(const struct request_mark *mark)
{
    return mark->kind == MARK_SELF || mark->kind == MARK_LOCAL;
}

/* Control frames grow down, and one that has been popped keeps its contents. */
WALK_INLINE bool mark_was_popped(const struct request_mark *mark, word_reader read, void *context)
{
    uint64_t top_frame = read(context, mark->top_frame_pointer);
    return !top_frame || top_frame > mark->place;
}

WALK_INLINE uint64_t object_in_frame(const struct ruby_layout *layout, const struct request_mark *mark,
                                     word_reader read, void *context)
{
    if (iseq_of_marked_frame(layout, mark, read, context) != mark->iseq)
        return 0;
    return read(context, mark->kind == MARK_SELF ? mark->place + layout->frame_self
                                                 : read(context, mark->place + layout->frame_ep) - mark->offset);
}

WALK_INLINE uint64_t object_in_array(const struct ruby_layout *layout, const struct request_mark *mark,
                                     word_reader read, void *context)
{
    uint64_t flags = read(context, mark->place);
    bool embedded = flags & layout->array_is_embedded;
    uint64_t length = embedded ? (flags & layout->array_length_mask) >> (layout->array_length_shift % 64)
                               : read(context, mark->place + layout->array_length);
    if (!has_type(layout, flags, layout->type_array) || mark->offset / WORD >= length)
        return 0;
    uint64_t entries =
        embedded ? mark->place + layout->array_embedded : read(context, mark->place + layout->array_pointer);
    return read(context, entries + mark->offset);
}

/* 0 if the mark is in no request now. */
WALK_INLINE uint64_t object_at_mark(const struct ruby_layout *layout, const struct request_mark *mark, word_reader read,
                                    void *context)
{
    uint64_t object = 0;
    if (mark->kind == MARK_WORD)
        object = read(context, mark->place);
    else if (mark->kind == MARK_ENTRY)
        object = object_in_array(layout, mark, read, context);
    else if (mark_is_in_frame(mark) && !mark_was_popped(mark, read, context))
        object = object_in_frame(layout, mark, read, context);
    return is_pointer(object) ? object : 0;
}
