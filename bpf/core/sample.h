/* Taking a sample of the current task, whatever the occasion. */
#pragma once

#include "core/maps.h"

enum sample_begun {
    SAMPLE_NOT_BEGUN,
    SAMPLE_OF_NATIVE_THREAD,
    SAMPLE_OF_RUBY_THREAD, /* which is loaded, for sample_thread */
};

/* Only finds the VM, as walk_open does, and the sample's header. */
int sample_open(walk_ref ref, uint32_t pid);

/* Fills in all of the walk's `sample` but the stack and the request. The process is the one that `pid` has an entry
 * for. */
int sample_begin(walk_ref ref, uint32_t pid, uint32_t kind);

/* Fills in the rest for the loaded thread. Inlined, since each of these needs all but one level of calls. */
static __always_inline void sample_thread(walk_ref ref)
{
    walk_stack(ref);
    walk_trace(ref);
}

/* Sends that sample, or counts it as lost. */
int sample_send(walk_ref ref);
