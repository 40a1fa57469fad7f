/* The GVL's queue, as seen from a CPU sample of the thread that holds it.
 *
 * The scheduler cannot tell who held the GVL during a wait. Nor does it see every such wait begin: since Ruby 3.3 a
 * thread that is woken joins the queue in its sleep. The holder's samples tell both. */
#pragma once

#include "core/sample.h"
#include "walk/reading.h"

enum {
    GVL_MAX_BACKFILLS = 4 /* in one sample */
};

/* Sends the queue of the loaded thread's GVL. */
int gvl_send_queue(walk_ref ref);

/* Finds a waiter whose wait was skipped and is growing long, and fills in all of a sample of it but the stack. */
int gvl_backfill_next(walk_ref ref);
int gvl_send_backfilled(walk_ref ref);

/* Under this key the frame cache holds the tid of a Ruby thread. */
static __always_inline uint64_t gvl_tid_key(const struct walk *walk, uint64_t thread)
{
    return mix(~walk->salt, thread);
}

/* Inlined, since the walker needs all but one level of calls. */
static __always_inline void gvl_sample_waiters(walk_ref ref)
{
    if (!gvl_send_queue(ref))
        return;
    for (uint32_t backfills = 0; backfills < GVL_MAX_BACKFILLS && gvl_backfill_next(ref); backfills++) {
        sample_thread(ref);
        gvl_send_backfilled(ref);
    }
}
