/* The fibers that a stack goes on through: the one that resumed it, the one that resumed that, and so on.
 *
 * A scheduler's task stands alone, since whoever resumes it is not its caller. A scheduler either transfers to its
 * tasks, which then have no resumer, or resumes them: Ruby lets no fiber be entered in both ways. So a chain that ends
 * in a non-blocking fiber ends in a task, and all others in it are the program's own. In one that ends in a blocking
 * fiber, the first that could be a task is taken for one. */
#include "walk/threads/fibers.h"

/* Notes the frames of the loaded fiber. */
WALK_INLINE bool add_resumer(struct walk *walk)
{
    struct resumers *resumers = &walk->stack.resumers;
    uint64_t index = resumers->count;
    OPAQUE(index);
    if (index >= WALK_MAX_RESUMERS)
        return false;
    struct frame_span *span = &resumers->spans[index];
    if (!span_of_context(walk, walk->build.layout.fiber_ec, span))
        return false;
    span->count = (span->end_frame - span->top_frame) / walk->build.layout.frame_size;
    resumers->count += span->count > 0;
    return true;
}

/* Of the loaded fiber. An Enumerator's is non-blocking from Ruby 3.3, but neither runs a block of Ruby code nor is
 * resumed by a method of its own. */
WALK_INLINE bool could_be_task(struct walk *walk, uint64_t resumer)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!scheduler_of(walk) || fiber_flag(walk, layout->fiber_blocking))
        return false;
    uint64_t proc = peek(walk, body_word(walk, layout->fiber_proc) + layout->data_pointer);
    uint64_t top_frame = peek(walk, resumer + layout->fiber_ec + layout->ec_frame);
    return peek32(walk, proc + layout->proc_block_type) == layout->block_type_iseq ||
           peek(walk, top_frame + layout->frame_self) == body_word(walk, layout->fiber_self);
}

/* Fiber.yield forgets the resumer some way ahead of the switch to it. Gives the thread's root fiber if the loaded one
 * is in that stretch and on its way there, and else 0. */
WALK_INLINE uint64_t root_being_yielded_to(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t root = thread_word(walk, layout->thread_root_fiber);
    bool yields = !layout_has(layout->fiber_yielding) || fiber_flag(walk, layout->fiber_yielding);
    if (!yields || walk->stack.resumers.count > 0 || walk->thread.ec != thread_word(walk, layout->thread_ec))
        return 0;
    return (peek_bits(walk, root, layout->fiber_status) & FIBER_STATUS_MASK) == layout->fiber_running ? root : 0;
}

/* Loads the loaded fiber's resumer. Gives an enum search_result, which is SEARCH_FOUND if there is none. */
WALK_LOCAL_STEP int walk_next_resumer(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct resumers *resumers = &walk->stack.resumers;

    uint64_t resumer = body_word(walk, layout->fiber_resumer);
    if (!resumer)
        resumer = root_being_yielded_to(walk);
    /* Before Ruby 3.0, a resumer that is transferred to runs on, and leaves this link behind. */
    if (!resumer || fiber_flag(walk, layout->fiber_transferred))
        return SEARCH_FOUND;
    if (resumers->first_task > resumers->count && could_be_task(walk, resumer))
        resumers->first_task = resumers->count;
    if (!load_fiber(walk, resumer) || body_word(walk, layout->fiber_ec + layout->ec_thread) != walk->thread.address ||
        !add_resumer(walk))
        return SEARCH_ENDED;
    return resumer == thread_word(walk, layout->thread_root_fiber) ? SEARCH_FOUND : SEARCH_ON;
}

WALK_STEP int walk_find_resumers(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct resumers *resumers = &walk->stack.resumers;

    resumers->first_task = WALK_MAX_RESUMERS + 1;
    int search = load_fiber(walk, walk->thread.ec - layout->fiber_ec) ? SEARCH_ON : SEARCH_ENDED;
    for (uint32_t step = 0; step <= WALK_MAX_RESUMERS && search == SEARCH_ON; step++)
        search = walk_next_resumer(ref);

    bool whole = search == SEARCH_FOUND;
    if (resumers->first_task <= resumers->count && (!whole || fiber_flag(walk, layout->fiber_blocking))) {
        resumers->count = resumers->first_task;
        whole = true;
    }
    resumers->last_key = whole ? KEY_NONE : resumers->count == WALK_MAX_RESUMERS ? KEY_GAP : KEY_UNKNOWN;
    for (uint32_t index = 0; index < WALK_MAX_RESUMERS && index < resumers->count; index++)
        resumers->frames_left += resumers->spans[index].count;
    return 1;
}
