#include "profilers/alloc/duty_cycle.h"

#include "shared/sampling/backoff.h"
#include "util/clock.h"

#include <math.h>

#define LEAST_DUTY (4.0 / FULL_DUTY)
#define LEAST_MALLOC_DUTY (1.0 / FULL_DUTY) /* there the traps may take all of a window */
#define LOAD_MEMORY 0.6                     /* when the load falls, the weight of the old value in its moving average */

/* Amounts of the budget, as the time in which the traps' whole share earns them. */
#define SAVINGS_NS (SECOND_NS / 2)
#define HALVING_NS (2 * SECOND_NS)
#define DEEPEST_DEBT_NS (28 * SECOND_NS) /* more is not kept, so that the duty recovers soon after the load falls */
#define BURST_NS (8 * SECOND_NS)         /* that a duty which needs_whole may save up */
#define YOUNG_OVERDRAFT_NS (2 * SECOND_NS)

/* Amounts of the reserve, likewise. */
#define RESERVE_OVERDRAFT_NS (2 * SECOND_NS)
#define RESERVE_DEBT_NS (8 * SECOND_NS)

/* A young program's first seconds may be its whole profile. */
#define YOUNG_DUTY 0.8
#define YOUTH_NS (15 * SECOND_NS)
#define REFILLS_A_SAMPLE 3.0 /* with fewer, some refills would stand for over MOST_ALLOCATIONS_A_SAMPLE */

#define SHORTEST_CYCLE_NS (100 * MILLISECOND_NS)
#define USUAL_CYCLE_NS SECOND_NS
#define LONGEST_CYCLE_NS (3 * SECOND_NS) /* windows are then under 2 × 1.5 × 3 s apart, within the governor's 10 s */
#define YOUNG_CYCLE_DIVISOR 5
#define USUAL_WINDOWS 4 /* these two are within the age so far */
#define FEWEST_WINDOWS 2
#define WHOLE_CYCLE_NS (250 * MILLISECOND_NS) /* the longest, since it may wait for the recorder's next round */
#define ATTACHING_PART 0.2 /* of the most that the traps may cost, beyond which attaching makes the cycles longer */

#define WINDOW_MEMORY 0.75
#define SLOWDOWN_A_TRAP 10 /* the most time that a trap takes from the process, in multiples of its own cost */
#define LARGEST_SLOWDOWN 4
#define LARGEST_MALLOC_SLOWDOWN 64 /* there a trap stands for one allocation, and may take far longer than that */

void duty_init(struct duty *duty, bool just_started, bool can_trace, uint64_t now_ns)
{
    *duty = (struct duty){
        .pace = {.window = 1,
                 .duty = FULL_DUTY,
                 .heaviest = MOST_ALLOCATIONS_A_SAMPLE,
                 .young = just_started,
                 .can_trace = can_trace},
        .budget.updated_ns = now_ns,
        .born_ns = now_ns,
        .cycle_end_ns = now_ns,
        .cycle_ns = SHORTEST_CYCLE_NS,
    };
}

/* The rule for every duty: it is halved for each HALVING_NS by which the debt exceeds its overdraft. */
static double throttled(double duty, double debt_ns, double overdraft_ns)
{
    return duty * exp2(MIN(overdraft_ns - debt_ns, 0) / HALVING_NS);
}

static double most_for_traps(const struct allowance *allowance)
{
    return MAX(allowance->most, allowance->share * allowance->earned) * TRAPS_PART;
}

static double wanted_duty(const struct duty *duty)
{
    return duty->needs_whole ? 1 : MIN(REFILLS_A_SAMPLE * duty->page / MOST_ALLOCATIONS_A_SAMPLE, 1);
}

/* As much of the wanted duty as the allowance's `most` pays for. A young program's overdraft is not held against it. */
static double needed_duty(struct duty *duty, const struct allowance *allowance, int64_t spent_ns, uint64_t now_ns)
{
    double most = most_for_traps(allowance);
    double savings_ns = duty->needs_whole ? allowance->share * TRAPS_PART * BURST_NS / most : 0;
    struct budget *reserve = &duty->reserve;
    reserve->balance_ns -= spent_ns;
    budget_earn(reserve, (uint64_t)ceil(most * 1e6), (uint64_t)savings_ns, now_ns);
    double deepest_ns = most * (double)(duty->pace.young ? RESERVE_OVERDRAFT_NS : RESERVE_DEBT_NS);
    reserve->balance_ns = MAX(reserve->balance_ns, (int64_t)-deepest_ns);
    if ((double)reserve->balance_ns > duty->load * WHOLE_CYCLE_NS)
        return wanted_duty(duty);
    double debt_ns = (double)-reserve->balance_ns / most;
    return MIN(throttled(most / MAX(duty->load, 1e-9), debt_ns, RESERVE_OVERDRAFT_NS), wanted_duty(duty));
}

static uint16_t affordable_duty(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle,
                                uint64_t now_ns)
{
    double share = allowance->share * TRAPS_PART;
    double earnings = share * allowance->earned;
    if (share <= 0 || now_ns <= duty->budget.updated_ns)
        return FULL_DUTY;
    double probed_ns = (double)(now_ns - duty->budget.updated_ns) * duty->pace.duty / FULL_DUTY;
    double load = (double)(cycle->cost_ns - MIN(cycle->late_ns, cycle->cost_ns)) / probed_ns;
    duty->load = MAX(load, duty->load * LOAD_MEMORY + load * (1 - LOAD_MEMORY));

    int64_t spent_ns = (int64_t)(cycle->cost_ns + (duty->pace.duty < FULL_DUTY ? cycle->attach_ns : 0));
    duty->budget.balance_ns = MAX(duty->budget.balance_ns - spent_ns, (int64_t)(-share * DEEPEST_DEBT_NS));
    budget_earn(&duty->budget, (uint64_t)ceil(earnings * 1e6), SAVINGS_NS, now_ns);

    double debt_ns = (double)-duty->budget.balance_ns / share;
    double affordable = throttled(earnings / MAX(duty->load, 1e-9), debt_ns, 0);
    double needed = needed_duty(duty, allowance, spent_ns, now_ns);
    double young = duty->pace.young ? throttled(YOUNG_DUTY, debt_ns, YOUNG_OVERDRAFT_NS) : 0;
    /* A window whose traps cost under half of its attachment saves little, and may find the process off its CPU. */
    double least = MIN((double)cycle->attach_ns / 2 / MAX(duty->load * (double)duty->cycle_ns, 1), 1);
    double part = MAX(MAX(affordable, least), MAX(needed, young));
    bool saves = (1 - part) * duty->load * (double)duty->cycle_ns > (double)cycle->attach_ns;
    return saves ? (uint16_t)(FULL_DUTY * MAX(part, duty->needs_whole ? LEAST_MALLOC_DUTY : LEAST_DUTY)) : FULL_DUTY;
}

/* A process runs slower while it is probed, so a window holds less than its share of the allocations. The factor is the
 * VM's count over the windows' estimate, limited to what the traps can explain: the rest is the program's own change.
 */
static double measure_slowdown(struct duty *duty, const struct cycle *cycle)
{
    const struct allocation_pace *pace = &duty->pace;
    struct recent_windows *recent = &duty->recent;
    if (pace->duty < FULL_DUTY)
        *recent = (struct recent_windows){
            .allocations = recent->allocations * WINDOW_MEMORY + (double)cycle->allocations,
            .estimate = recent->estimate * WINDOW_MEMORY + (double)cycle->refilled * FULL_DUTY / pace->duty,
            .length_ns = recent->length_ns * WINDOW_MEMORY + (double)(pace->window_end_ns - pace->window_start_ns),
            .cost_ns = recent->cost_ns * WINDOW_MEMORY + (double)cycle->cost_ns,
        };
    if (recent->estimate <= 0 || recent->length_ns <= 0)
        return 1;
    double taken = SLOWDOWN_A_TRAP * recent->cost_ns / recent->length_ns;
    double most =
        duty->needs_whole ? 1 / MAX(1 - taken, 1.0 / LARGEST_MALLOC_SLOWDOWN) : MIN(1 + taken, LARGEST_SLOWDOWN);
    return CLAMP(recent->allocations / recent->estimate, 1, most);
}

/* Cycles grow with the process's age, so that even a short program has several windows. Each costs an attachment, so
 * the shortest is longer under a low target, and on a host where attaching is dear. */
static uint64_t mean_cycle_ns(const struct duty *duty, const struct allowance *allowance, const struct cycle *cycle,
                              uint64_t now_ns)
{
    uint64_t divisor = duty->pace.young && duty->pace.can_trace ? YOUNG_CYCLE_DIVISOR : 1;
    uint64_t by_age_ns = (backoff_until(duty->born_ns, now_ns, USUAL_CYCLE_NS * divisor) - now_ns) / divisor;
    uint64_t window_cost_ns = cycle->attach_ns + cycle->late_ns;
    double affordable_ns = (double)window_cost_ns / MAX(most_for_traps(allowance), 1e-9);
    double paid_ns = affordable_ns / (duty->pace.young ? 1 : ATTACHING_PART);
    /* Even a short recording needs several windows to count its allocations, and a few whatever they cost. */
    double age_ns = (double)(now_ns - duty->born_ns);
    double longest_ns = MAX(MIN(age_ns / USUAL_WINDOWS, USUAL_CYCLE_NS),
                            duty->pace.young ? 0 : MIN(2 * affordable_ns, age_ns / FEWEST_WINDOWS));
    longest_ns = CLAMP(longest_ns, duty->needs_whole ? USUAL_CYCLE_NS : 0, LONGEST_CYCLE_NS);
    uint64_t shortest_ns = MAX((uint64_t)MIN(paid_ns, longest_ns), SHORTEST_CYCLE_NS);
    uint64_t adjusted_ns = cycle->delayed ? duty->cycle_ns * 2 : duty->cycle_ns - duty->cycle_ns / 16;
    return CLAMP(adjusted_ns, MAX(by_age_ns, shortest_ns), LONGEST_CYCLE_NS);
}

void duty_plan(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle, GRand *random,
               uint64_t now_ns)
{
    struct allocation_pace *pace = &duty->pace;
    uint16_t before = pace->duty;
    double load_before = duty->load;
    double slowdown = measure_slowdown(duty, cycle);
    if (cycle->refills > 0)
        duty->page = slowdown * (double)cycle->refilled / (double)cycle->refills;
    pace->share_ppm = (uint32_t)ceil(allowance->share * (1 - TRAPS_PART) * 1e6);
    pace->earned_ppm = (uint32_t)ceil(pace->share_ppm * allowance->earned);
    pace->most_ppm = MAX((uint32_t)ceil(allowance->most * (1 - TRAPS_PART) * 1e6), pace->earned_ppm);
    pace->young &= now_ns - duty->born_ns < YOUTH_NS;
    pace->duty = affordable_duty(duty, allowance, cycle, now_ns);
    pace->heaviest = (uint32_t)(MOST_ALLOCATIONS_A_SAMPLE * MAX(wanted_duty(duty) * FULL_DUTY / (pace->duty + 1), 1));
    duty->cycle_ns = mean_cycle_ns(duty, allowance, cycle, now_ns);

    /* A load that has just doubled may be brief, or still rising, so the next plan comes sooner. */
    bool whole = pace->duty == FULL_DUTY;
    bool rising = !cycle->delayed && pace->duty < before / 2 && (pace->young || duty->load > 2 * load_before);
    uint64_t mean_ns = whole ? SHORTEST_CYCLE_NS : MAX(duty->cycle_ns / (rising ? 4 : 1), SHORTEST_CYCLE_NS);
    double length_ns = (double)mean_ns * g_rand_double_range(random, 0.5, 1.5);
    double window_ns = length_ns * pace->duty / FULL_DUTY;
    duty->cycle_end_ns = now_ns + (uint64_t)length_ns;
    /* A pace that stays the same need not be sent to the kernel. */
    if (!whole || pace->window_end_ns != NEVER_NS)
        pace->window_start_ns = now_ns + (uint64_t)((length_ns - window_ns) * g_rand_double(random));
    pace->window_end_ns = whole ? NEVER_NS : pace->window_start_ns + (uint64_t)window_ns;
    pace->scale = (uint32_t)((whole ? 1 : slowdown) * FULL_DUTY * FULL_DUTY / pace->duty);
    pace->window += before < FULL_DUTY || !whole;
}

void duty_note_flood(struct duty *duty, uint64_t now_ns)
{
    if (duty->pace.duty == FULL_DUTY)
        duty->cycle_end_ns = MIN(duty->cycle_end_ns, now_ns);
}

bool duty_wants_probe(const struct duty *duty, uint64_t now_ns)
{
    return now_ns >= duty->pace.window_start_ns && now_ns < duty->pace.window_end_ns;
}

uint64_t duty_next_change(const struct duty *duty, uint64_t now_ns)
{
    if (now_ns < duty->pace.window_start_ns)
        return duty->pace.window_start_ns;
    return now_ns < duty->pace.window_end_ns ? MIN(duty->pace.window_end_ns, duty->cycle_end_ns) : duty->cycle_end_ns;
}
