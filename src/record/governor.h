/* The overhead governor of one process. It is told what sampling has cost, and says how much to do next. It reads no
 * clock and no process.
 *
 * The target is shared out. Waits' stacks may take a sixth of it, GC probes a quarter, the scheduler hook two fifths
 * with the stacks that it needs beyond that sixth, and polling, in its place, about as much; CPU samples get what those
 * leave, and at least a sixth. Allocations pace themselves within a sixth to a little over half of it, reckoned on the
 * time that the process runs.
 */
#pragma once

#include "profilers/overhead.h"

struct governor {
    struct limits limits;

    uint32_t longest_stride;
    uint64_t tick_ns;
    double switch_ns;     /* what the hook cost for each, when last known */
    double poll_ns;       /* what a poll cost, likewise */
    double hook_debt_ns;  /* what the hook, extra waits and adoptions have cost beyond its share */
    uint64_t gc_rest_ns;  /* until the GC probes are tried again */
    double gc_trial_cost; /* of a failed trial, as a share of one core over it and its rest; else 0 */

    struct {
        double elapsed_ns;
        double cpu_ns;
        double others_ns;
    } evidence; /* since the stride was last decided */
};

void governor_init(struct governor *governor, double target, uint32_t rate_hz);
void governor_set_target(struct governor *governor, double target); /* it may not turn the governor on or off */
void governor_update(struct governor *governor, const struct costs *costs);

uint64_t costs_total(const struct costs *costs);
