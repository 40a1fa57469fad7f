/* The native part of a sample: see shared/native.h. Without --native the verifier finds all of this dead. */
#pragma once

#include "core/maps.h"
#include "shared/native.h"

_Static_assert(NATIVE_MAX_KERNEL_FRAMES * sizeof(uint64_t) <= WALK_WINDOW_BYTES, "the window holds them");

/* Asks for it, after the walk of the Ruby stack, whose window is free by then. It is inlined because only a program
 * itself has the context. */
static __always_inline void native_request(void *context, struct walk *walk)
{
    if (!settings.native)
        return;
    long bytes = bpf_get_stack(context, walk->stack.window, NATIVE_MAX_KERNEL_FRAMES * sizeof(uint64_t), 0);
    walk->cursor = bytes > 0 ? (uint64_t)bytes : 0;
    walk->sample.flags |= SAMPLE_WANTS_NATIVE;
}

/* Sends the sample with its native part. Gives 0, having sent nothing, if the ring is too full for that. */
int native_send(walk_ref ref);
