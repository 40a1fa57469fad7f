/* Reading environments, which are on the value stack until a block outlives its frame, and then on the heap. */
#pragma once

#include "walk/reading.h"

enum {
    FIXNUM_FLAG = 1, /* an environment's flags are tagged as a fixnum, so that the collector passes over them */
    ENVIRONMENT_TAG_MASK = 3,
    CHUNK_BYTES = WALK_CHUNK_FRAMES * WALK_MAX_FRAME_SIZE,
};

/* The address of the first word of an environment; `ep` points at the last. */
WALK_INLINE uint64_t environment_start(uint64_t ep)
{
    return ep - (sizeof(struct environment) - WORD);
}

WALK_INLINE uint64_t outer_ep(const struct environment *environment)
{
    return environment->outer & ~(uint64_t)ENVIRONMENT_TAG_MASK;
}

WALK_INLINE bool is_in_window(const struct walk *walk, uint64_t ep)
{
    return environment_start(ep) >= walk->stack.window_start && ep < walk->stack.window_end;
}

WALK_INLINE const struct environment *environment_in_window(const struct walk *walk, uint64_t ep)
{
    uint64_t offset = environment_start(ep) - walk->stack.window_start;
    OPAQUE(offset);
    return (const struct environment *)(const void *)&walk->stack.window[offset & (WALK_WINDOW_BYTES - WORD)];
}

/* Loads walk->environment, from the window on the value stack if it is there. */
WALK_INLINE bool load_environment(struct walk *walk, uint64_t ep)
{
    if (is_in_window(walk, ep))
        walk->environment = *environment_in_window(walk, ep);
    else
        read_into(walk, environment_start(ep), &walk->environment, sizeof(walk->environment));
    return walk->environment.flags & FIXNUM_FLAG;
}

/* Whether Ruby's backtrace would show the frame, whose environment is loaded, or it names a file that is being loaded.
 */
WALK_INLINE bool is_visible(const struct walk *walk, bool is_top)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t magic = walk->environment.flags & layout->env_magic_mask;

    if (walk->environment.flags & layout->env_c_frame)
        return magic == layout->env_magic_cfunc;
    /* A method or a block lacks a pc until JIT code sets it. Any other frame without one is of rb_vm_push_frame_fname
     * or rb_vm_call_cfunc, and has the path of the file that is being compiled or opened. */
    return walk->frame.iseq &&
           (walk->frame.pc || is_top || (magic != layout->env_magic_method && magic != layout->env_magic_block));
}
