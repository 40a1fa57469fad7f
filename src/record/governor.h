/* The overhead governor. It is told what sampling has cost, and sets how much is done next. It reads no clock and no
 * process. The profilers only follow the limits that it sets.
 *
 * Each process has a target, a share of one core, which is divided like this:
 *
 *   stacks of waits   1/6, or down to 1/12 where that spares CPU samples
 *   GC probes         1/4
 *   page faults       1/4
 *   scheduler hook    2/5, with the stacks that it needs beyond that 1/6; or polling in its place, 0.45
 *   CPU samples       what those leave, and at least 1/6
 *   allocations       1/6 to 0.55, times the part of the time for which the process runs; and for the samples that
 *                     they need, all that the others leave
 *
 * These add up to more than the target. So while the whole cost is over it, allocations and CPU samples get
 * less, and then all do.
 *
 * Under a cap for the whole host, every process's target is lowered alike, so the dearest are slowed first. */
#pragma once

#include "profilers/overhead.h"
#include "shared/sampling/budget.h"

struct governor {
    struct limits limits;

    double full_target;
    double cut;           /* the part of it that is divided into the shares, and is the limits' target */
    double last_unshared; /* the last window's costs that were in no share, as a share of one core */
    uint32_t longest_stride;
    uint64_t tick_ns;
    double switch_ns;     /* what the hook cost for each, when last known */
    double poll_ns;       /* what a poll cost, likewise */
    struct budget hook;   /* pays for the hook, extra waits and backfills; its time is the sum of the windows */
    struct budget whole;  /* pays for everything, likewise */
    struct budget uncut;  /* the same, but for no more of CPU samples and allocations than their least shares */
    struct budget spikes; /* pays for the spikes of CPU samples, and is never overdrawn */
    uint64_t gc_rest_ns;  /* until the GC probes are tried again */
    double gc_trial_cost; /* of a failed trial, as a share of one core over it and its rest; else 0 */

    struct {
        double elapsed_ns;
        double cpu_ns;
        double others_ns;
    } evidence; /* since the stride was last decided */
};

void governor_init(struct governor *governor, double target, uint32_t rate_hz);
void governor_update(struct governor *governor, const struct costs *costs);

uint64_t costs_total(const struct costs *costs);

struct host_governor {
    double target; /* for each process now; 0 is off */

    double full_target;
    double cap;     /* in cores, for all processes and the profiler together; 0 is off */
    double dearest; /* the cost of the dearest process in this window, as a share of one core */
    struct budget budget;
    uint64_t spent_ns; /* at the window's start */
};

void host_governor_init(struct host_governor *host, double target, double cap);

/* Updates a process's governor, under the host's present target. */
void host_governor_govern(struct host_governor *host, struct governor *governor, const struct costs *costs);

bool host_governor_is_due(const struct host_governor *host, uint64_t now_ns);
void host_governor_update(struct host_governor *host, uint64_t spent_ns, uint64_t now_ns); /* spent in all, so far */
