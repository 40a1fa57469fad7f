/* The overhead governor of one process. It is told what sampling has cost, and says how much to do next. It reads no
 * clock and no process.
 *
 * The target is shared out. Waits' stacks may take a sixth of it, GC probes a quarter, the scheduler hook two fifths
 * with the stacks that it needs beyond that sixth, and polling, in its place, about as much; CPU samples get what those
 * leave, and at least a sixth. Allocations pace themselves within a sixth to a little over half of it, reckoned on the
 * time that the process runs.
 */
#pragma once

#include "shared/control.h"

#include <stdbool.h>

/* Over one window. Each cost includes the profiler's own CPU time for it. */
struct costs {
    uint64_t elapsed_ns;
    uint64_t busy_ns; /* the process's own CPU time */
    uint64_t cpu_ns;
    uint64_t wait_ns;
    uint64_t waits;       /* whose stacks were taken */
    uint64_t extra_waits; /* those of them that were beyond the budget */
    uint64_t hook_ns;
    uint64_t switches; /* hooked or not */
    uint64_t gc_ns;
    uint64_t poll_ns;
    uint64_t polls;
    uint64_t adoption_ns;   /* the part of poll_ns that went on reading long waits that the hook had skipped */
    uint64_t allocation_ns; /* not in the total, and without the profiler's own time */
};

/* What following allocations may cost. */
struct allowance {
    double share;  /* of one core, at most, by which bursts are measured too; 0 is no limit */
    double earned; /* the part of it that may be kept up */
};

struct governor {
    struct pace pace;
    uint64_t poll_interval_ns;
    uint32_t poll_reads; /* threads that a poll reads */
    bool gc_probes;
    struct allowance allocations;
    bool lacks_clocks;

    double target; /* a share of one core; 0 is off */
    uint32_t longest_stride;
    uint64_t tick_ns;
    double switch_ns;      /* what the hook cost for each, when last known */
    double poll_ns;        /* what a poll cost, likewise */
    double hook_debt_ns; /* what the hook, extra waits and adoptions have cost beyond its share */
    uint64_t hook_rest_ns; /* the calm that must yet pass before the hook is taken back */
    uint64_t gc_rest_ns;   /* until the GC probes are tried again */
    double gc_trial_cost;  /* of a failed trial, as a share of one core over it and its rest; else 0 */

    struct {
        double elapsed_ns;
        double cpu_ns;
        double others_ns;
    } evidence; /* since the stride was last decided */
};

void governor_init(struct governor *governor, double target, uint32_t rate_hz);
void governor_set_target(struct governor *governor, double target); /* it may not turn the governor on or off */
void governor_update(struct governor *governor, const struct costs *costs);

/* The kernel has no room for its threads' clocks, so it is polled from now on, whatever the target. */
void governor_give_up_hook(struct governor *governor);

uint64_t costs_total(const struct costs *costs);
