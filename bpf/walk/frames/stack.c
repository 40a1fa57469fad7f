/* Walks a thread's control frames from the leaf to the root, through each fiber that resumed the last. A read costs far
 * more than the bytes it copies, so the frames come in chunks, and their environments through a window that slides down
 * the value stack. */
#include "walk/frame_cache.h"
#include "walk/frames/environment.h"
#include "walk/frames/ruled_frames.h"
#include "walk/threads/fibers.h"

enum {
    MAX_CONTROL_FRAMES = 2 * SAMPLE_MAX_KEYS, /* since some leave no key */
    RUNS_A_CALL = 128,
    LONGEST_RUN = 12, /* more would save little, and the verifier goes through each */
    ROOT_MARGIN = 8,
    /* A description that fails is tried again at every sample, so one stack may take only so much describing. */
    MAX_FAILURES = 16,
    MAX_ITEMS_SEARCHED = 50 * 1000,
};

WALK_INLINE void push_key(struct walk *walk, uint64_t key)
{
    uint64_t count = walk->sample.key_count;
    OPAQUE(count);
    if (count < SAMPLE_MAX_KEYS) {
        walk->sample.keys[count] = key;
        walk->sample.key_count++;
    }
}

/* Makes the window end at `ep`, if that is on the value stack and not in view. */
WALK_INLINE void slide_window(struct walk *walk, uint64_t ep)
{
    uint64_t lowest = walk->stack.values_start;
    if (environment_start(ep) < lowest || ep >= walk->stack.values_end || is_in_window(walk, ep))
        return;
    uint64_t end = ep + WORD;
    uint64_t start = end - lowest > WALK_WINDOW_BYTES ? end - WALK_WINDOW_BYTES : lowest;
    walk->stack.window_start = start;
    walk->stack.window_end =
        read_at_most(walk, start, walk->stack.window, end - start, WALK_WINDOW_BYTES) ? end : start;
}

/* Gives the key, or KEY_UNKNOWN if user space will not be able to name it. */
WALK_INLINE uint64_t announce_frame(walk_ref ref, struct walk *walk, uint64_t key)
{
    bool was_anonymous = walk->naming.need == NEED_OWNER_CHECK;
    walk->naming.need = NEED_NOTHING;
    if (was_anonymous && walk_begin_description(ref, RECORD_FRAME) && walk_describe_owner(ref) &&
        !walk->description.texts[TEXT_OWNER].present)
        return key;
    if (walk->stack.failures >= MAX_FAILURES || walk->items_searched >= MAX_ITEMS_SEARCHED)
        return KEY_UNKNOWN;
    uint64_t epoch = walk_describe_frame(ref);
    if (!epoch) {
        walk->stack.failures++;
        if (!walk->faults)
            return KEY_UNKNOWN;
        /* Names are cold memory, the first to be swapped out, and BPF cannot page them in. */
        walk_begin_description(ref, RECORD_FRAME);
        walk_forget(ref, key); /* user space may fail too, and then has lost what it knew of the key */
        walk->description.flags = FRAME_PAGED_OUT;
        walk->description.frame = walk->frame;
        walk->description.epoch = walk->vm.young_epoch;
    }
    return walk_send_description(ref, key, epoch, walk->method.stamp) ? key : KEY_UNKNOWN;
}

/* The key of `frame`, whose environment is loaded. */
WALK_INLINE uint64_t key_of_frame(walk_ref ref, struct walk *walk)
{
    uint64_t key = KEY_NONE;
    for (uint32_t depth = 0; depth < WALK_MAX_NESTING && key == KEY_NONE; depth++)
        key = walk_search_environment(ref);
    if (RARELY(walk->naming.need != NEED_NOTHING))
        key = announce_frame(ref, walk, key);
    return key == KEY_NONE || key == KEY_UNKNOWN ? KEY_UNKNOWN : key + word_in_chunk(walk->frame.pc);
}

WALK_INLINE void take_frame(walk_ref ref, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t base = walk->stack.next_frame - walk->stack.chunk_start;
    uint64_t ep = word_in(walk->stack.frames, base + layout->frame_ep, CHUNK_BYTES);
    walk->frame.iseq = word_in(walk->stack.frames, base + layout->frame_iseq, CHUNK_BYTES);
    walk->frame.pc = word_in(walk->stack.frames, base + layout->frame_pc, CHUNK_BYTES);
    bool is_top = walk->stack.next_frame == walk->stack.top_frame;

    uint64_t key = KEY_UNKNOWN;
    slide_window(walk, ep);
    if (load_environment(walk, ep)) {
        if (!is_visible(walk, is_top))
            return;
        if (walk->environment.flags & layout->env_c_frame)
            walk->frame.iseq = walk->frame.pc = 0;
        key = key_of_frame(ref, walk);
        if (key != KEY_UNKNOWN && walk->naming.rule)
            note_ruled_frame(walk, ep, word_in(walk->stack.frames, base + layout->frame_self, CHUNK_BYTES));
    }
    if (is_top) {
        walk->sample.flags |= SAMPLE_TOP_IS_VISIBLE;
        walk->sample.interruption.top_ep = ep;
        walk->stack.top.iseq = key == KEY_UNKNOWN ? 0 : walk->frame.iseq;
        walk->stack.top.pc = walk->frame.pc;
        walk->stack.top.method_entry = walk->environment.method_entry;
    }
    push_key(walk, key);
}

/* Once the leaf's share of max_frames is taken, passes over all but the frames near the root. Some frames are
 * invisible, so more are kept than will be shown, and user space makes the exact cut. */
WALK_INLINE void skip_to_root(struct walk *walk)
{
    uint32_t root_frames = walk_root_frames(walk->max_frames);
    uint64_t kept = 2 * (uint64_t)root_frames + ROOT_MARGIN;
    uint64_t beyond = walk->stack.resumers.frames_left;
    uint64_t root_bytes = (kept > beyond ? kept - beyond : 1) * walk->build.layout.frame_size;

    if (RARELY(walk->sample.key_count + root_frames >= walk->max_frames) &&
        walk->stack.end_frame - walk->stack.next_frame > root_bytes) {
        push_key(walk, KEY_GAP);
        walk->stack.next_frame = walk->stack.end_frame - root_bytes;
    }
}

/* Reads the next chunk of frames. */
WALK_INLINE bool load_chunk(struct walk *walk)
{
    uint64_t frame_size = walk->build.layout.frame_size;
    uint64_t count = (walk->stack.end_frame - walk->stack.next_frame) / frame_size;
    if (count > WALK_CHUNK_FRAMES)
        count = WALK_CHUNK_FRAMES;
    walk->stack.chunk_start = walk->stack.next_frame;
    walk->stack.chunk_end = walk->stack.next_frame + count * frame_size;
    return read_at_most(walk, walk->stack.next_frame, walk->stack.frames, count * frame_size, CHUNK_BYTES);
}

/* Most frames are recent, and have their method entry in the window: in their own environment or, for a block, in the
 * one around it. Those are taken here, without a call. */
WALK_INLINE bool take_if_recent(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t base = walk->stack.next_frame - walk->stack.chunk_start;
    uint64_t ep = word_in(walk->stack.frames, base + layout->frame_ep, CHUNK_BYTES);
    uint64_t pc = word_in(walk->stack.frames, base + layout->frame_pc, CHUNK_BYTES);
    if (!is_in_window(walk, ep))
        return false;
    const struct environment *environment = environment_in_window(walk, ep);
    if (!environment->method_entry) {
        ep = outer_ep(environment);
        if (!pc || (environment->flags & layout->env_local) || !is_in_window(walk, ep))
            return false;
        environment = environment_in_window(walk, ep);
        if (!environment->method_entry)
            return false;
    }
    uint64_t key = frame_key(walk, word_in(walk->stack.frames, base + layout->frame_iseq, CHUNK_BYTES), pc,
                             environment->method_entry);
    uint64_t pair = *recent_pair(walk, key);
    uint32_t tag = hot_tag(key, walk->vm.old_epoch);
    if ((uint32_t)pair != tag && pair >> 32 != tag)
        return false;
    push_key(walk, key + word_in_chunk(pc));
    return true;
}

/* Moves to the next frame, and gives whether it is in the chunk. */
WALK_INLINE bool advance(struct walk *walk)
{
    walk->stack.next_frame += walk->build.layout.frame_size;
    return walk->stack.next_frame < walk->stack.chunk_end;
}

WALK_INLINE void enter_span(struct walk *walk, const struct frame_span *span)
{
    walk->stack.values_start = span->start;
    walk->stack.values_end = walk->stack.next_frame = span->top_frame;
    walk->stack.end_frame = span->end_frame;
    walk->stack.chunk_end = 0;
}

/* At a fiber's root. Gives false if the stack ends there. */
WALK_INLINE bool enter_resumer(struct walk *walk)
{
    struct resumers *resumers = &walk->stack.resumers;
    uint64_t index = resumers->entered;
    OPAQUE(index);
    if (index >= resumers->count || index >= WALK_MAX_RESUMERS)
        return false;
    resumers->entered++;
    resumers->frames_left -= resumers->spans[index].count;
    enter_span(walk, &resumers->spans[index]);
    return true;
}

/* Takes a run of recent frames, and the frame after them. Gives 0 at the root, or where the frames cannot be read. */
WALK_LOCAL_STEP int walk_run_of_frames(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    /* Once a description has found no room the sample is lost. Each further frame would be described in vain, and again
     * at every tick, for as long as the ring stays full. */
    if (walk->dropped || (walk->stack.next_frame >= walk->stack.end_frame && !enter_resumer(walk)))
        return 0;
    if (walk->stack.next_frame >= walk->stack.chunk_end) {
        skip_to_root(walk);
        if (!load_chunk(walk))
            return 0;
        if (RARELY(walk->build.globals.zjit_entry))
            walk_resolve_zjit_frames(ref);
        if (walk->sample.header.kind == RECORD_ALLOCATION && walk->stack.next_frame == walk->stack.top_frame)
            walk_enter_literal(ref);
    }
    /* The top frame may be half pushed or in a JIT's code, and only take_frame notes what it takes to tell. */
    for (uint32_t step = 0; walk->stack.next_frame != walk->stack.top_frame && take_if_recent(walk); step++)
        if (!advance(walk) || step == LONGEST_RUN - 1)
            return 1;
    take_frame(ref, walk);
    advance(walk);
    return 1;
}

WALK_LOCAL_STEP int walk_some_frames(walk_ref ref)
{
    for (uint32_t run = 0; run < RUNS_A_CALL; run++)
        if (!walk_run_of_frames(ref))
            return 0;
    return 1;
}

/* Of the fiber that thread.ec belongs to, and of those that resumed it. */
WALK_INLINE bool find_frames(walk_ref ref, struct walk *walk)
{
    struct frame_span span;
    bool read = read_into(walk, walk->thread.ec, walk->body_copy, WALK_EC_BYTES);
    const struct ruby_layout *layout = &walk->build.layout;
    walk->thread.fiber = body_word(walk, layout->ec_fiber);
    walk->thread.locals = body_word(walk, layout->ec_locals);
    if (RARELY(!read))
        return false;
    bool sound = span_of_context(walk, 0, &span);
    walk->stack.start = span.start;
    walk->stack.top_frame = span.top_frame;
    enter_span(walk, &span);

    struct resumers *resumers = &walk->stack.resumers;
    resumers->frames_left = resumers->count = resumers->entered = resumers->last_key = 0;
    if (sound && is_in_fiber(walk))
        walk_find_resumers(ref);
    return sound;
}

WALK_STEP int walk_stack(walk_ref ref)
{
    struct walk *walk = step_walk(ref);

    walk->sample.key_count = walk->stack.failures = walk->items_searched = walk->labels.frame_count = 0;
    walk->stack.window_start = walk->stack.window_end = walk->stack.top.iseq = 0;
    if (find_frames(ref, walk)) {
        for (uint32_t call = 0; call < MAX_CONTROL_FRAMES / RUNS_A_CALL; call++)
            if (!walk_some_frames(ref))
                break;
        if (walk->stack.next_frame >= walk->stack.end_frame && !walk->stack.resumers.frames_left) {
            if (walk->stack.resumers.last_key != KEY_NONE)
                push_key(walk, walk->stack.resumers.last_key);
            return 1;
        }
    }
    push_key(walk, KEY_UNKNOWN);
    return 0;
}

WALK_STEP int walk_move_top_frame(walk_ref ref, uint64_t pc)
{
    struct walk *walk = step_walk(ref);
    if (!walk->stack.top.iseq || pc == walk->stack.top.pc)
        return 0;
    walk->frame = walk->stack.top;
    walk->frame.pc = pc;
    walk->environment.method_entry = walk->stack.top.method_entry;
    walk->environment.flags = walk->build.layout.env_local;
    walk->sample.keys[0] = key_of_frame(ref, walk);
    return 1;
}
