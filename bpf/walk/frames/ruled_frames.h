/* The frames of a stack whose methods have label rules, which the walk notes for bpf/walk/labels/. */
#pragma once

#include "walk/reading.h"

enum {
    INNER_FRAMES = WALK_RULED_FRAMES / 2
};

/* Frames are noted from the leaf. Of too many, the innermost stay, and the outermost go round the other half. */
WALK_INLINE struct ruled_frame *noted_frame(struct walk *walk, uint64_t index)
{
    uint64_t place = index < INNER_FRAMES ? index : INNER_FRAMES + index % INNER_FRAMES;
    OPAQUE(place);
    return &walk->labels.frames[place % WALK_RULED_FRAMES];
}

/* The frame at stack.next_frame. */
WALK_INLINE void note_ruled_frame(struct walk *walk, uint64_t ep, uint64_t self)
{
    *noted_frame(walk, walk->labels.frame_count++) =
        (struct ruled_frame){walk->stack.next_frame, ep, walk->frame.iseq, self, walk->naming.rule};
}
