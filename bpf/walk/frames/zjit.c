/* See zjit.h. */
#include "walk/frames/zjit.h"

#include "walk/frames/environment.h"

WALK_LOCAL_STEP int walk_resolve_zjit_frame(walk_ref ref, uint32_t index)
{
    struct walk *walk = step_walk(ref);
    uint64_t base = (uint64_t)index * walk->build.layout.frame_size;
    if (base >= walk->stack.chunk_end - walk->stack.chunk_start)
        return 0;
    resolve_zjit_frame(walk, walk->stack.frames, base, CHUNK_BYTES);
    return 1;
}

WALK_STEP int walk_resolve_zjit_frames(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    if (!has_zjit_frames(walk))
        return 0;
    for (uint32_t index = 0; index < WALK_CHUNK_FRAMES; index++)
        if (!walk_resolve_zjit_frame(ref, index))
            break;
    return 1;
}
