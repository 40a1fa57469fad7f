/* Ruby marks a parked fiber in no way. It is known by its frames: near the leaf are some whose self is the scheduler.
 * The outermost of those is the hook that Ruby called, such as io_wait or kernel_sleep. */
#include "ruby/threads/parked_fibers.h"

#include "walk/frames/environment.h"
#include "walk/frames/zjit.h"
#include "walk/threads/fibers.h"

static uint64_t frame_word(const struct walk *walk, const struct parking *parking, uint32_t frame, uint32_t offset)
{
    return word_in(parking->frames, (uint64_t)frame * walk->build.layout.frame_size + offset, CHUNK_BYTES);
}

/* Of the loaded fiber. One that has resumed another is part of that one's stack, and a blocking one, such as the
 * scheduler's own loop, never calls a hook. */
static bool may_be_parked(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return fiber_status(walk) == layout->fiber_suspended && !fiber_flag(walk, layout->fiber_blocking) &&
           !is_pointer(body_word(walk, layout->fiber_resuming));
}

/* Gives how many. */
static uint32_t read_top_frames(struct walk *walk, struct parking *parking)
{
    uint32_t frame_size = walk->build.layout.frame_size;
    struct frame_span span;
    if (!span_of_context(walk, walk->build.layout.fiber_ec, &span))
        return 0;
    uint32_t count = (uint32_t)MIN((span.end_frame - span.top_frame) / frame_size, PARKING_FRAMES);
    if (!read_into(walk, span.top_frame, parking->frames, count * frame_size))
        return 0;
    resolve_zjit_frames(walk, parking->frames, (uint64_t)count * frame_size);
    return count;
}

/* As in timeout_after, which yields to the program. */
static bool is_block(struct walk *walk, const struct parking *parking, uint32_t frame)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return frame_word(walk, parking, frame, layout->frame_pc) &&
           (peek(walk, frame_word(walk, parking, frame, layout->frame_ep)) & layout->env_magic_mask) ==
               layout->env_magic_block;
}

/* Of a method in Ruby, or 0. Its variables stand below its environment. */
static uint64_t first_argument(struct walk *walk, const struct parking *parking, uint32_t frame)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!frame_word(walk, parking, frame, layout->frame_pc))
        return 0;
    uint64_t body = peek(walk, frame_word(walk, parking, frame, layout->frame_iseq) + layout->iseq_body);
    uint64_t count = peek32(walk, body + layout->body_local_count);
    uint64_t environment = environment_start(frame_word(walk, parking, frame, layout->frame_ep));
    return count ? peek(walk, environment - count * WORD) : 0;
}

static int32_t descriptor_of(struct walk *walk, uint64_t object)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t io =
        has_type(layout, flags_of(walk, object), layout->type_file) ? peek(walk, object + layout->file_pointer) : 0;
    return io ? (int32_t)peek32(walk, io + layout->io_descriptor) : NO_DESCRIPTOR;
}

/* A block in C has an iseq but no pc, and is not in the backtrace. */
static uint32_t visible_before(const struct walk *walk, const struct parking *parking, uint32_t end)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint32_t visible = 0;
    for (uint32_t frame = 0; frame < end; frame++)
        visible +=
            frame_word(walk, parking, frame, layout->frame_pc) || !frame_word(walk, parking, frame, layout->frame_iseq);
    return visible;
}

bool fiber_is_parked(struct walk *walk, uint64_t fiber, struct parking *parking)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!load_fiber(walk, fiber) || !may_be_parked(walk))
        return false;
    *parking = (struct parking){.thread = body_word(walk, layout->fiber_ec + layout->ec_thread)};
    uint32_t count = read_top_frames(walk, parking);
    uint64_t scheduler = walk_load_thread(walk, parking->thread) ? scheduler_of(walk) : 0;

    uint32_t frame = 0;
    while (frame < count && frame_word(walk, parking, frame, layout->frame_self) != scheduler)
        frame++;
    if (!scheduler || frame == count || (frame > 0 && is_block(walk, parking, frame - 1)))
        return false;
    while (frame + 1 < count && frame_word(walk, parking, frame + 1, layout->frame_self) == scheduler)
        frame++;

    parking->caller = visible_before(walk, parking, frame + 1);
    parking->descriptor = descriptor_of(walk, first_argument(walk, parking, frame));
    if (parking->descriptor == NO_DESCRIPTOR && frame + 1 < count)
        parking->descriptor = descriptor_of(walk, frame_word(walk, parking, frame + 1, layout->frame_self));
    return true;
}
