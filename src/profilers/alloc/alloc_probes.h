/* The uprobes that follow one process's allocations: those in the collector, which stay in, and those in the allocator,
 * which come and go with its duty and its bursts. */
#pragma once

#include "profilers/profiler.h"

struct alloc_probes;
struct parked_probes;

enum alloc_probes_result {
    ALLOC_PROBES_SET,
    ALLOC_PROBES_DELAYED, /* the kernel is still removing others */
    ALLOC_PROBES_FAILED,
};

/* Borrows both. NULL if its binary lacks a site that is needed, or the kernel has no room for one. */
struct alloc_probes *alloc_probes_new(const struct profiler_context *context, struct parked_probes *parked,
                                      const struct tracked_process *process, GError **error);
void alloc_probes_free(struct alloc_probes *probes);

enum alloc_probes_result alloc_probes_set(struct alloc_probes *probes, bool in_allocator);

/* The probes of forked processes that have ended. Removing a uprobe also takes its breakpoint out of any new child that
 * has only its parent's so far, so they wait for a pause in the forks. Free them before the probes. */
struct parked_probes *parked_probes_new(struct loader *loader);
void parked_probes_free(struct parked_probes *parked);

/* Those on every allocation, beside the ones on refills. Tells whether they are in. */
bool alloc_probes_set_burst(struct alloc_probes *probes, bool wanted);
