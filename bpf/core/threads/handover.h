/* The waits that are watched whatever the odds: those that tell user space whose time a native thread's is.
 *
 * Until Ruby 3.3, a native thread outlives its Ruby thread, and waits to be given another. If the waits on either side
 * of that were left to the draw, the idle time and the next thread's would go to the thread that had ended.
 *
 * To ask Ruby would take a read of its memory at every wait. The depth of the native stack costs nothing and tells
 * enough, since a wait between two Ruby threads is shallower than any under a Ruby frame. So a thread that was last
 * seen under one is watched when it waits at a new least depth, and then at every wait until it is under one again. One
 * that has never been seen to serve a Ruby thread of its own is watched at each new greatest depth. */
#pragma once

#include "core/maps.h"

static __always_inline bool is_new_depth(const struct thread_entry *thread, uint64_t depth)
{
    return thread->in_ruby ? depth < thread->watched_depth : depth > thread->watched_depth;
}

static __always_inline bool handover_is_due(const struct thread_entry *thread, uint64_t depth)
{
    return (thread->serves_ruby && !thread->in_ruby) || is_new_depth(thread, depth);
}

static __always_inline void handover_note_wait(struct thread_entry *thread, uint64_t depth, bool in_ruby)
{
    if (in_ruby != thread->in_ruby || is_new_depth(thread, depth))
        thread->watched_depth = depth;
    if (in_ruby != thread->in_ruby)
        thread->waits[0] = thread->waits[1] = 0;
    thread->in_ruby = in_ruby;
}

/* For a CPU sample of a Ruby thread, which may end without ever waiting. */
static __always_inline void handover_note_running(struct thread_entry *thread)
{
    handover_note_wait(thread, UINT64_MAX, true);
}
