/* Whether a process collects so often that the probe at each sweep would alone take much of its overhead target.
 *
 * In such a storm that probe is attached only for the windows of sampling, and after each until its tracked objects
 * have died or grown old. Then only a major collection can free one, and those have a probe of their own. It reads no
 * clock. */
#pragma once

#include "profilers/alloc/duty_cycle.h"

struct gc_storm {
    bool is_on;
    double load;       /* the share of one core that the probe would take throughout */
    uint64_t since_ns; /* these two are from the last measurement */
    uint64_t collections;
    uint64_t last_sampled; /* the count of collections as the last window was found to have ended, or 0 in one */
};

/* `target` is 0 if there is none, or if the probe cannot be taken out. */
void gc_storm_measure(struct gc_storm *storm, uint64_t collections, uint32_t trap_ns, double target, uint64_t now_ns);

/* A duty cycle pays for the probe in its windows. */
void gc_storm_add_costs(const struct gc_storm *storm, struct cycle *cycle, uint64_t window_ns);

/* After a window: whether the heap has anything that an unseen minor collection could free. */
bool gc_storm_awaits_minors(struct gc_storm *storm, const struct heap_state *heap);
