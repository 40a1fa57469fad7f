/* The uprobes that follow one process's allocations. Those in the collector stay attached but in a storm (see
 * gc_storm.h), those on refills follow the duty cycle, and those on every allocation are attached for a full trace. */
#pragma once

#include "profilers/profiler.h"

struct alloc_probes;

/* The probes of forked processes that have ended. Removing a uprobe also takes its breakpoint out of any new child that
 * has only its parent's so far, so they are kept until the forks pause. It starts as zeros. */
struct parked_probes {
    GQueue uprobes;
    uint64_t changed_ns; /* when a forked process last began or ended */
};

void parked_probes_release(struct parked_probes *parked, struct loader *loader, guint kept);

enum alloc_probes_result {
    ALLOC_PROBES_SET,
    ALLOC_PROBES_DELAYED, /* the kernel is still removing others */
    ALLOC_PROBES_FAILED,
};

/* Uprobes in one file that come and go together. */
struct probe_group {
    GArray *offsets;
    struct uprobes *uprobes;
};

enum alloc_probes_result probe_group_set(struct probe_group *group, struct loader *loader, uint32_t pid, int file,
                                         bool wanted);

/* Borrows both. If its binary lacks a site that is needed, or the kernel has no room for one, it sets the error, and
 * has only the probe that takes the VM's counts at its exit. */
struct alloc_probes *alloc_probes_new(const struct profiler_context *context, struct parked_probes *parked,
                                      const struct tracked_process *process, GError **error);
void alloc_probes_free(struct alloc_probes *probes);

/* Of the probe at each sweep, or 0 if its binary has no site that would let it be taken out. */
uint32_t alloc_probes_sweep_ns(const struct alloc_probes *probes);

struct wanted_probes {
    bool refills;
    bool in_storm;
    bool minors; /* in a storm, whether minor collections are followed too */
};

enum alloc_probes_result alloc_probes_set(struct alloc_probes *probes, struct wanted_probes wanted);
bool alloc_probes_set_trace(struct alloc_probes *probes, bool wanted); /* tells whether they are attached */
