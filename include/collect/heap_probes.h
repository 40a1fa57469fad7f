/* The uprobes that follow one process's allocations: those in the collector, which stay in, and those in the allocator,
 * which come and go with its duty and its bursts. */
#pragma once

#include "collect/collection.h"

struct heap_probes;
struct parked_probes;

enum heap_probes_result {
    HEAP_PROBES_SET,
    HEAP_PROBES_DELAYED, /* the kernel is still removing others */
    HEAP_PROBES_FAILED,
};

/* Borrows both. NULL if its binary lacks a site that is needed, or the kernel has no room for one. */
struct heap_probes *heap_probes_new(struct collection *collection, const struct tracked *process, GError **error);
void heap_probes_free(struct heap_probes *probes);

enum heap_probes_result heap_probes_set(struct heap_probes *probes, bool in_allocator);

/* The probes of forked processes that have ended. Removing a uprobe also takes its breakpoint out of any new child that
 * has only its parent's so far, so they wait for a pause in the forks. Free them before the probes. */
void parked_probes_free(struct parked_probes *parked);

/* Those on every allocation, beside the ones on refills. Tells whether they are in. */
bool heap_probes_set_burst(struct heap_probes *probes, bool wanted);
