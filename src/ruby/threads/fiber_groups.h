/* Every parked fiber of a process. Those with one thread, stack, peer and labels are kept once. */
#pragma once

#include "ruby/threads/snapshot.h"

struct fiber_group {
    struct thread_snapshot *first;
    uint32_t count;
};

/* Of struct fiber_group, from the largest. */
GArray *fiber_groups_take(struct thread_reader *reader);
