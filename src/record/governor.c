#include "record/governor.h"

#include "util/clock.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define LONGEST_PAUSE_NS (10 * SECOND_NS)
#define SHORTEST_POLL_NS (10 * MILLISECOND_NS)
#define HOOK_REST_NS (3 * SECOND_NS)       /* of low cost before the hook returns, since that reads every thread */
#define HOOK_OVERDRAFT_NS (2 * SECOND_NS)  /* a burst may overspend by the hook's share of this much time */
#define SPIKES_SAVINGS_NS (20 * SECOND_NS) /* of their share, which makes one second of the target */

#define HOST_WINDOW_NS (2 * SECOND_NS)   /* a process's governor takes one second to act, and another to show it */
#define HOST_SAVINGS_NS (10 * SECOND_NS) /* of the cap, for bursts such as a period's uploads */
#define HOST_AIM 0.9
#define HOST_RECOVERY 1.5    /* the target rises by at most this factor in a window */
#define LEAST_TARGET 0.00005 /* still a sample every second or so */

/* Shares of the target. The aim is a little under it, since the next window's cost is only a forecast. */
#define AIM 0.85
#define WAITS_SHARE (1.0 / 6)
#define WAITS_LEAST_SHARE (1.0 / 12)
#define GC_SHARE 0.25
#define FAULTS_SHARE 0.25
#define HOOK_SHARE 0.4
#define HOOK_RETURN_SHARE 0.2 /* lower, so that a load near the limit does not flip back and forth */
#define POLL_SHARE 0.45
#define SPIKES_SHARE 0.05         /* out of what the aim leaves */
#define CPU_LEAST_SHARE (1.0 / 6) /* with the waits, the GC probes and the hook, just under the whole */

#define ALLOCATION_LEAST_SHARE (1.0 / 6)
#define ALLOCATION_SHARE 0.55
#define BUFFERS_PART (1.0 / 3)
#define FAULT_COST_FACTOR 2 /* fault_ns leaves out the profiler's own time, which is about as much */
#define CAP_STEPS 32
#define WHOLE_SAVINGS_NS (2 * SECOND_NS) /* these two are of the aim; allocations report their costs in lumps */
#define WHOLE_HALVING_NS SECOND_NS
#define MOST_WHOLE_HALVINGS 2
#define CUT_OVERDRAFT_NS SECOND_NS /* these two are of the target */
#define CUT_HALVING_NS SECOND_NS
#define MOST_CUT_HALVINGS 3
#define HOOK_CUT 0.5 /* to which the other shares fall before the hook's does, since polls count no waits */
#define FIRST_EARNED 0.5
#define LEAST_BUSY 0.1 /* an idle process counts as running for this part of the time */
#define BPF_SHARE 0.45
#define ALLOCATION_BPF_PART 0.75 /* the rest of what allocations cost is in traps and in the profiler */

#define IDLE_POLLS_COST 0.0005 /* of a core, whatever the target: polling is no relief from a hook that costs less */
#define POLL_READS_PART 0.4    /* of what polls cost; the rest goes on finding the threads */
#define POLL_READ_NS 60000.0   /* about what a poll costs for each thread that it reads */
#define CHANCE 1.5             /* by this factor the cost of a few samples may differ from the next few */
#define FIRST_GUESS_WAIT_NS 5000.0

enum {
    MOST_WAITS_A_WINDOW = 5000,
    FEWEST_POLL_READS = 4,
    MOST_POLL_READS = 16,
    UNGOVERNED_POLL_READS = 64,
    SMOOTHED_POLLS = 8,
    GAPS_OF_EVIDENCE = 8, /* between CPU samples: with fewer, one sample more or less swings the stride */
};

static uint32_t wait_budget_at(double share, double wait_ns)
{
    return (uint32_t)CLAMP(share * WAIT_WINDOW_NS / wait_ns, 1, MOST_WAITS_A_WINDOW);
}

static uint64_t ppm_of(double share)
{
    return (uint64_t)(share * 1e6);
}

static void set_target(struct governor *governor, double full_target)
{
    double target = full_target * governor->cut;
    governor->full_target = full_target;
    governor->limits.target = target;
    governor->limits.allocations.share = target * ALLOCATION_SHARE;
    governor->limits.pace.fault_share_ppm = target > 0 ? (uint32_t)MAX(ppm_of(target * FAULTS_SHARE), 1) : 0;
}

void governor_init(struct governor *governor, double target, uint32_t rate_hz)
{
    *governor = (struct governor){
        .limits.pace = {.stride = 1,
                        .wait_budget = target > 0 ? wait_budget_at(target * WAITS_SHARE, FIRST_GUESS_WAIT_NS) : 0},
        .limits.poll_interval_ns = SHORTEST_POLL_NS,
        .limits.poll_reads = target > 0 ? FEWEST_POLL_READS : UNGOVERNED_POLL_READS,
        .limits.gc_probes = true,
        .limits.allocations = {.earned = FIRST_EARNED},
        .cut = 1,
        .spikes.balance_ns = budget_earnings_ns(ppm_of(target * SPIKES_SHARE), SPIKES_SAVINGS_NS),
        .tick_ns = SECOND_NS / rate_hz,
        /* A gap may be half as long again as the stride. */
        .longest_stride = (uint32_t)(rate_hz * (LONGEST_PAUSE_NS / SECOND_NS) * 2 / 3),
    };
    set_target(governor, target);
    governor->limits.allocations.most = governor->limits.most_for_buffers = governor->limits.allocations.share;
}

uint64_t costs_total(const struct costs *costs)
{
    return costs->cpu_ns + costs->wait_ns + costs->hook_ns + costs->gc_ns + costs->poll_ns + costs->look_ns;
}

/* A spike says nothing of what the next samples will cost, unless they go on. So a budget pays for them, which earns
 * only while samples have none. */
static struct costs without_spikes(struct governor *governor, const struct costs *costs)
{
    struct budget *spikes = &governor->spikes;
    if (costs->cpu_ns > 0 && costs->spike_ns == 0)
        budget_earn(spikes, ppm_of(governor->full_target * SPIKES_SHARE), SPIKES_SAVINGS_NS,
                    spikes->updated_ns + costs->elapsed_ns);
    uint64_t paid_ns = MIN(costs->spike_ns, (uint64_t)spikes->balance_ns);
    spikes->balance_ns -= (int64_t)paid_ns;
    struct costs rest = *costs;
    rest.cpu_ns -= paid_ns;
    return rest;
}

/* What is in no share, as far as the window before had it too. Writing a period's profile is no reason to slow down. */
static double lasting_unshared_ns(const struct governor *governor, const struct costs *costs)
{
    return MIN((double)costs->unshared_ns, governor->last_unshared * (double)costs->elapsed_ns);
}

/* What allocations and page faults have cost, as far as CPU samples must leave room for it. */
static double least_memory_ns(const struct costs *costs, double allowed_ns)
{
    return MIN((double)costs->allocation_ns, allowed_ns * ALLOCATION_LEAST_SHARE) +
           MIN((double)costs->fault_ns, allowed_ns * FAULTS_SHARE);
}

/* What would be left for the stacks of waits if every tick were sampled. */
static double waits_share(const struct governor *governor, const struct costs *costs, double allowed_ns)
{
    double whole_ns = (double)(costs->wait_ns + costs->untimed_wait_ns);
    double others_ns = (double)(costs_total(costs) + costs->cpu_ns * (governor->limits.pace.stride - 1)) +
                       lasting_unshared_ns(governor, costs) + least_memory_ns(costs, allowed_ns) - whole_ns;
    return CLAMP((AIM - others_ns / allowed_ns) * (double)costs->wait_ns / whole_ns, WAITS_LEAST_SHARE, WAITS_SHARE);
}

/* The budget falls only after a window in which waits exceeded their share, since a process's first waits cost more
 * while their frames are described. */
static void pace_waits(struct governor *governor, const struct costs *costs, double allowed_ns)
{
    if (costs->waits == 0 || costs->wait_ns == 0)
        return;
    double share = waits_share(governor, costs, allowed_ns);
    uint32_t affordable =
        wait_budget_at(governor->limits.target * share, (double)costs->wait_ns / (double)costs->waits);
    if (affordable > governor->limits.pace.wait_budget || (double)costs->wait_ns > allowed_ns * share)
        governor->limits.pace.wait_budget = affordable;
}

/* The window's costs as they would have been, had its budget of waits been `budget` and not `old_budget`. */
static struct costs with_fewer_waits(const struct costs *costs, uint32_t budget, uint32_t old_budget)
{
    double saved = 1 - MIN((double)budget / old_budget, 1);
    struct costs fewer = *costs;
    fewer.wait_ns -= (uint64_t)(saved * (double)costs->wait_ns);
    fewer.unshared_ns -= (uint64_t)(saved * (double)costs->untimed_wait_ns);
    return fewer;
}

static bool hook_is_too_dear(struct governor *governor, const struct costs *costs, double allowed_ns)
{
    double floor_ns = IDLE_POLLS_COST * (double)costs->elapsed_ns;
    if (governor->limits.pace.polled)
        return governor->switch_ns * (double)costs->switches > MAX(allowed_ns * HOOK_RETURN_SHARE, floor_ns);

    double extra_ns =
        (double)costs->backfill_ns + (double)costs->wait_ns * (double)costs->extra_waits / (double)MAX(costs->waits, 1);
    if (costs->switches > 0)
        governor->switch_ns = ((double)costs->hook_ns + extra_ns) / (double)costs->switches;
    governor->hook.balance_ns -= (int64_t)(extra_ns + (double)costs->hook_ns);
    /* Polls cost about HOOK_SHARE too, and neither count waits nor time requests. So it borrows what is unused. */
    double share = HOOK_SHARE + (costs->gc_ns || costs->allocation_ns ? 0 : GC_SHARE);
    double target = governor->full_target * MIN(governor->cut / HOOK_CUT, 1);
    uint64_t share_ppm = ppm_of(MAX(target * share, IDLE_POLLS_COST));
    budget_earn(&governor->hook, share_ppm, 0, governor->hook.updated_ns + costs->elapsed_ns);
    return budget_wait_ns(&governor->hook, share_ppm) > HOOK_OVERDRAFT_NS;
}

static void pace_hook(struct governor *governor, const struct costs *costs, double allowed_ns)
{
    if (hook_is_too_dear(governor, costs, allowed_ns)) {
        governor->limits.hook_rest_ns = HOOK_REST_NS;
        governor->hook.balance_ns = 0;
    } else {
        governor->limits.hook_rest_ns -= MIN(governor->limits.hook_rest_ns, costs->elapsed_ns);
    }
    governor->limits.pace.polled = governor->limits.hook_rest_ns > 0 || governor->limits.lacks_clocks;
}

/* A few polls that meet a crowd of new threads say little of the next. So a rise in their cost is averaged over
 * SMOOTHED_POLLS, and lengthens the interval twofold at most, or by half as many times as there were polls. */
static void pace_polls(struct governor *governor, const struct costs *costs)
{
    if (costs->polls == 0)
        return;
    double share = governor->limits.target * POLL_SHARE;
    double total_ns = (double)(costs->poll_ns - costs->backfill_ns);
    double smoothed_ns = (total_ns + governor->poll_ns * SMOOTHED_POLLS) / (double)(costs->polls + SMOOTHED_POLLS);
    double most_ns = MAX((double)costs->polls / 2, 2) * share * (double)governor->limits.poll_interval_ns;
    governor->poll_ns = MIN(MIN(total_ns / (double)costs->polls, smoothed_ns), most_ns);
    governor->limits.poll_interval_ns =
        (uint64_t)CLAMP(governor->poll_ns / share, (double)SHORTEST_POLL_NS, (double)LONGEST_PAUSE_NS);
    double reads = (double)governor->limits.poll_interval_ns * share * POLL_READS_PART / POLL_READ_NS;
    governor->limits.poll_reads = (uint32_t)CLAMP(reads, FEWEST_POLL_READS, MOST_POLL_READS);
}

static void pace_gc(struct governor *governor, const struct costs *costs, double allowed_ns)
{
    if (governor->limits.gc_probes && (double)costs->gc_ns > allowed_ns * GC_SHARE) {
        governor->gc_rest_ns = LONGEST_PAUSE_NS;
        governor->gc_trial_cost = (double)costs->gc_ns / (double)(costs->elapsed_ns + LONGEST_PAUSE_NS);
    } else if (governor->limits.gc_probes) {
        governor->gc_trial_cost = 0;
    } else {
        governor->gc_rest_ns -= MIN(governor->gc_rest_ns, costs->elapsed_ns);
    }
    governor->limits.gc_probes = governor->gc_rest_ns == 0;
}

/* The forecast cost of the next window without its CPU samples, after the limits that were just set. */
static double lasting_ns(const struct governor *governor, const struct costs *costs, double allowed_ns)
{
    /* Resting probes keep their share, for their next trial. */
    double gc_ns = (double)costs->gc_ns;
    if (governor->gc_trial_cost > 0)
        gc_ns = MAX(governor->gc_trial_cost * (double)costs->elapsed_ns, allowed_ns * GC_SHARE);
    /* A window holds few polls, so their mean cost says more than its own. */
    if (governor->limits.pace.polled)
        return gc_ns + governor->poll_ns * (double)costs->elapsed_ns / (double)governor->limits.poll_interval_ns;
    return gc_ns + (double)(costs->poll_ns + costs->wait_ns + costs->hook_ns);
}

/* stride = (cost of sampling every tick) / (share that is left). Samples may be rarer than windows, so it is decided
 * after GAPS_OF_EVIDENCE gaps, or once their allowance is spent. It rises at once, and at most halves in a second. */
static void pace_cpu(struct governor *governor, const struct costs *costs, double allowed_ns)
{
    double elapsed_ns = governor->evidence.elapsed_ns += (double)costs->elapsed_ns;
    double cpu_ns = governor->evidence.cpu_ns += (double)costs->cpu_ns;
    double others_ns = governor->evidence.others_ns += lasting_ns(governor, costs, allowed_ns) +
                                                       (double)costs->look_ns + lasting_unshared_ns(governor, costs) +
                                                       least_memory_ns(costs, allowed_ns);
    double available =
        MAX(governor->limits.target * AIM - others_ns / elapsed_ns, governor->limits.target * CPU_LEAST_SHARE);
    uint32_t stride = governor->limits.pace.stride;
    double gap_ns = (double)(stride * governor->tick_ns);
    if (elapsed_ns < gap_ns * GAPS_OF_EVIDENCE && cpu_ns <= available * gap_ns * GAPS_OF_EVIDENCE * CHANCE)
        return;
    memset(&governor->evidence, 0, sizeof(governor->evidence));

    if (stride == 1 && cpu_ns + others_ns <= governor->limits.target * elapsed_ns)
        return;
    double needed = MIN(cpu_ns / MAX(elapsed_ns, gap_ns) * stride / available + 1, governor->longest_stride);
    uint32_t wanted = (uint32_t)needed;
    if (wanted < stride * CHANCE && stride < wanted * CHANCE)
        wanted = (wanted + stride + (wanted > stride)) / 2;
    uint32_t halvings = (uint32_t)CLAMP(elapsed_ns / SECOND_NS, 1, 31);
    governor->limits.pace.stride = MAX(wanted, stride >> halvings);
}

/* Charges a budget that earns `share`, and gives for how long that is overdrawn, which is at most `deepest_ns`. */
static uint64_t settle(struct budget *budget, double share, double spent_ns, uint64_t elapsed_ns, uint64_t deepest_ns)
{
    uint64_t share_ppm = MAX(ppm_of(share), 1);
    budget->balance_ns -= (int64_t)spent_ns;
    budget_earn(budget, share_ppm, WHOLE_SAVINGS_NS, budget->updated_ns + elapsed_ns);
    budget->balance_ns = MAX(budget->balance_ns, -budget_earnings_ns(share_ppm, deepest_ns));
    return budget_wait_ns(budget, share_ppm);
}

/* Each part keeps to its share only on a forecast, and some costs are in none. So the whole cost has a budget too.
 * Gives the part of their limits that allocations keep while that is overdrawn. */
static double settle_whole(struct governor *governor, const struct costs *costs)
{
    uint64_t spent_ns = costs_total(costs) + costs->allocation_ns + costs->fault_ns + costs->unshared_ns;
    uint64_t debt_ns = settle(&governor->whole, governor->full_target * AIM, (double)spent_ns, costs->elapsed_ns,
                              MOST_WHOLE_HALVINGS * WHOLE_HALVING_NS);
    return exp2(-(double)debt_ns / WHOLE_HALVING_NS);
}

/* Cuts every share while the target would be exceeded even with the least of CPU samples and allocations. Parts that
 * overspend are slowed by their own rules, so none counts for more than it may have. */
static void cut_shares(struct governor *governor, const struct costs *costs)
{
    double allowed_ns = governor->limits.target * (double)costs->elapsed_ns;
    double rest_ns = governor->full_target * (double)costs->elapsed_ns * (1 - CPU_LEAST_SHARE);
    double spent_ns = lasting_unshared_ns(governor, costs) + MIN((double)costs->cpu_ns, allowed_ns * CPU_LEAST_SHARE) +
                      MIN((double)(costs_total(costs) - costs->cpu_ns), rest_ns) + least_memory_ns(costs, allowed_ns);
    uint64_t debt_ns = settle(&governor->uncut, governor->full_target, spent_ns, costs->elapsed_ns,
                              CUT_OVERDRAFT_NS + MOST_CUT_HALVINGS * CUT_HALVING_NS);
    governor->cut = exp2(-(double)(debt_ns - MIN(debt_ns, CUT_OVERDRAFT_NS)) / CUT_HALVING_NS);
    set_target(governor, governor->full_target);
}

/* Objects and large buffers may each have what the others leave of the target, less what the other of the two spends
 * within its own part. */
static void cap_allocations(struct governor *governor, const struct costs *costs, double allowed_ns, double kept)
{
    double others_ns =
        (double)costs_total(costs) + MIN((double)costs->fault_ns * FAULT_COST_FACTOR, allowed_ns * FAULTS_SHARE);
    double left_ns = MAX((allowed_ns * AIM - others_ns) * kept, allowed_ns * ALLOCATION_LEAST_SHARE);
    double buffers_ns = MIN((double)costs->buffer_ns, left_ns * BUFFERS_PART);
    double objects_ns = MIN((double)(costs->allocation_ns - costs->buffer_ns), left_ns * (1 - BUFFERS_PART));
    /* In steps, so that a quiet process's pace seldom changes. */
    double step = governor->limits.target / CAP_STEPS;
    governor->limits.allocations.most = floor((left_ns - buffers_ns) / allowed_ns * CAP_STEPS) * step;
    governor->limits.most_for_buffers = floor((left_ns - objects_ns) / allowed_ns * CAP_STEPS) * step;
}

/* For samples beyond those that are needed, time in BPF is to stay under half of the target. */
static void pace_allocations(struct governor *governor, const struct costs *costs, double allowed_ns, double kept)
{
    double busy = CLAMP((double)costs->busy_ns / (double)costs->elapsed_ns, LEAST_BUSY, 1);
    double left = kept * (BPF_SHARE * busy - (double)costs_total(costs) / allowed_ns) / ALLOCATION_BPF_PART;
    governor->limits.allocations.earned =
        CLAMP(left, ALLOCATION_LEAST_SHARE * busy, ALLOCATION_SHARE * busy) / ALLOCATION_SHARE;
}

void governor_update(struct governor *governor, const struct costs *costs)
{
    if (governor->limits.target <= 0 || costs->elapsed_ns == 0)
        return;
    /* A young program's first seconds may be its whole profile, and it has overdrafts for them. */
    bool is_young = governor->limits.pace.allocations.young;
    double kept = is_young ? 1 : settle_whole(governor, costs);
    if (!is_young)
        cut_shares(governor, costs);
    double allowed_ns = governor->limits.target * (double)costs->elapsed_ns;
    struct costs steady = without_spikes(governor, costs);
    uint32_t old_wait_budget = governor->limits.pace.wait_budget;
    pace_waits(governor, &steady, allowed_ns);
    steady = with_fewer_waits(&steady, governor->limits.pace.wait_budget, old_wait_budget);
    pace_hook(governor, costs, allowed_ns);
    pace_polls(governor, costs);
    pace_gc(governor, costs, allowed_ns);
    pace_cpu(governor, &steady, allowed_ns);
    cap_allocations(governor, costs, allowed_ns, kept);
    pace_allocations(governor, costs, allowed_ns, kept);
    governor->last_unshared = (double)costs->unshared_ns / (double)costs->elapsed_ns;
}

void host_governor_init(struct host_governor *host, double target, double cap)
{
    double full_target = target > 0 ? target : MIN(cap, 1);
    *host = (struct host_governor){.target = full_target, .full_target = full_target, .cap = cap};
    host->budget.balance_ns = budget_earnings_ns(ppm_of(cap), HOST_SAVINGS_NS);
}

void host_governor_govern(struct host_governor *host, struct governor *governor, const struct costs *costs)
{
    double share =
        (double)(costs_total(costs) + costs->allocation_ns + costs->fault_ns) / (double)MAX(costs->elapsed_ns, 1);
    host->dearest = MAX(host->dearest, share);
    set_target(governor, host->target);
    governor_update(governor, costs);
}

bool host_governor_is_due(const struct host_governor *host, uint64_t now_ns)
{
    return host->cap > 0 && now_ns - host->budget.updated_ns >= HOST_WINDOW_NS;
}

static void pace_host(struct host_governor *host, uint64_t spent_ns, uint64_t now_ns)
{
    double affordable = host->cap * HOST_AIM * (double)(now_ns - host->budget.updated_ns) / (double)MAX(spent_ns, 1);
    host->budget.balance_ns -= (int64_t)spent_ns;
    budget_earn(&host->budget, ppm_of(host->cap), HOST_SAVINGS_NS, now_ns);
    host->budget.balance_ns = MAX(host->budget.balance_ns, 0);
    double wanted = host->target * CLAMP(affordable, 1, HOST_RECOVERY);
    /* A target that no process reaches slows none, so the cut starts from the dearest. */
    if (host->budget.balance_ns == 0 && host->dearest > 0)
        wanted = MIN(host->target, host->dearest) * affordable;
    host->target = MIN(MAX(wanted, LEAST_TARGET), host->full_target);
}

void host_governor_update(struct host_governor *host, uint64_t spent_ns, uint64_t now_ns)
{
    if (host->budget.updated_ns > 0)
        pace_host(host, spent_ns - MIN(host->spent_ns, spent_ns), now_ns);
    host->budget.updated_ns = now_ns;
    host->spent_ns = spent_ns;
    host->dearest = 0;
}
