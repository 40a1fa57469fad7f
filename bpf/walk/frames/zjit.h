/* From Ruby 4.1, ZJIT leaves stale words in a control frame's pc and iseq. The frame's jit_return points just above a
 * word on the machine stack, and that to a zjit_jit_frame, which has the true ones: see CFP_ISEQ in Ruby's zjit.h.
 * YJIT has a return address in jit_return, and the two are never on together. */
#pragma once

#include "walk/reading.h"

enum {
    ZJIT_C_FRAME = 1 /* ZJIT_JIT_RETURN_C_FRAME, a macro: a jit_return that stands for no pc and no iseq */
};

WALK_INLINE bool has_zjit_frames(struct walk *walk)
{
    return walk->build.globals.zjit_entry && peek(walk, walk->bias + walk->build.globals.zjit_entry);
}

/* Corrects the control frame at `base` in a copy. One whose zjit_jit_frame cannot be read loses its ep. */
WALK_INLINE void resolve_zjit_frame(struct walk *walk, uint8_t *frames, uint64_t base, uint32_t capacity)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t jit_return = word_in(frames, base + layout->frame_jit_return, capacity);
    if (!jit_return)
        return;
    uint64_t words[2] = {0};
    if (jit_return != ZJIT_C_FRAME && !read_into(walk, peek(walk, jit_return - WORD), words, sizeof(words)))
        set_word_in(frames, base + layout->frame_ep, capacity, 0);
    uint64_t first = words[0], second = words[1];
    OPAQUE(first);
    OPAQUE(second);
    set_word_in(frames, base + layout->frame_pc, capacity, layout->jit_frame_pc ? second : first);
    set_word_in(frames, base + layout->frame_iseq, capacity, layout->jit_frame_iseq ? second : first);
}

#ifndef __bpf__
static inline void resolve_zjit_frames(struct walk *walk, uint8_t *frames, uint64_t bytes)
{
    uint32_t frame_size = walk->build.layout.frame_size;
    for (uint64_t base = has_zjit_frames(walk) ? 0 : bytes; base + frame_size <= bytes; base += frame_size)
        resolve_zjit_frame(walk, frames + base, 0, WALK_MAX_FRAME_SIZE);
}
#endif
