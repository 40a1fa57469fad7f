/* Whether a fiber is parked: switched out in a call to its thread's scheduler. */
#pragma once

#include "ruby/vm/walker.h"

enum {
    PARKING_FRAMES = 24 /* from the leaf, among which the call to the scheduler is sought */
};

/* Two that are equal, byte for byte, are of one wait or of two at the same place. */
struct parking {
    uint64_t thread;
    uint32_t caller;    /* the place in the stack's keys of the frame that called the scheduler */
    int32_t descriptor; /* of the IO that it waits on, or NO_DESCRIPTOR */
    uint8_t frames[PARKING_FRAMES * WALK_MAX_FRAME_SIZE];
};

/* After walk_open. Loads its thread. */
bool fiber_is_parked(struct walk *walk, uint64_t fiber, struct parking *parking);
