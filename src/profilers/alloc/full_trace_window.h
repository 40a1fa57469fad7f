/* When every allocation of one process is to be probed. Such a burst looks for a fixed pattern, or reaches the sites of
 * one at which no refill ever comes. The kernel calls for it, and says when it has had enough: see shared/balance.h.
 * It reads no clock. */
#pragma once

#include "shared/heap.h"

struct bursts {
    bool signalled;      /* the kernel has something new to say */
    uint64_t begun_ns;   /* of the one that is under way, or 0 */
    uint64_t review_ns;  /* when it is next to be reviewed */
    uint64_t first_trap; /* the process's count as it began */
};

bool bursts_need_review(const struct bursts *bursts, uint64_t now_ns);

/* Begins one, goes on with it or ends it. Tells whether one has begun. */
bool bursts_review(struct bursts *bursts, const struct heap_state *heap, bool affordable, uint64_t now_ns);

/* Gives the next review of the burst that is under way, or NEVER_NS if none is. */
uint64_t bursts_next_review(const struct bursts *bursts);
