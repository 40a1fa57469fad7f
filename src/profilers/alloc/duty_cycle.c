#include "profilers/alloc/duty_cycle.h"

#include "util/clock.h"

#include <math.h>

#define SHORTEST_CYCLE_NS (100 * MILLISECOND_NS)
#define USUAL_CYCLE_NS SECOND_NS         /* putting a probe in and taking it out is dear */
#define CYCLES_OF_AGE 6                  /* so that even a short program is seen in several windows */
#define YOUNG_CYCLES_OF_AGE 40           /* where probes come out at once */
#define LONGEST_CYCLE_NS (3 * SECOND_NS) /* two of them, at half as long again, are under the longest pause */
#define TRAPS_PART 0.45                  /* of the share; the samples have the rest */

#define ATTACHING_NS 300e3
#define BUSY_EARNINGS 0.5
#define IDLE_EARNINGS 0.1
#define LOAD_MEMORY 0.6 /* of a load that has fallen, from one cycle to the next */
#define LEAST_DUTY (4.0 / FULL_DUTY)
/* Kept up on the overdraft, so that one dear window does not leave the next few to stand for too much. */
#define YOUNG_DUTY 0.8
#define YOUTH_NS (15 * SECOND_NS)
#define REFILLS_A_SAMPLE 3.0 /* that are needed to choose from, when samples are as sparse as they may be */

#define WINDOW_MEMORY 0.75
#define SLOWDOWN_A_TRAP 10 /* at most, in its own cost: samples come with it, and the process may share its core */
#define LARGEST_SLOWDOWN 4

/* Debts, as the time that the whole share takes to pay them. */
#define CREDIT_NS (0.5 * SECOND_NS)
#define HALVING_DEBT_NS (2.0 * SECOND_NS)
#define YOUNG_DEBT_NS (12.0 * SECOND_NS) /* the most for a young program's duty */
#define OVERDRAFT_NS (16.0 * SECOND_NS)  /* for a burst that would otherwise go to Skipped Samples */

void duty_init(struct duty *duty, bool just_started, bool quick_removal, uint64_t now_ns)
{
    *duty = (struct duty){
        .pace = {.window_end_ns = NEVER_NS, .window = 1, .duty = FULL_DUTY, .scale = FULL_DUTY},
        .quick_removal = quick_removal,
        .can_be_young = just_started,
        .born_ns = now_ns,
        .cycle_start_ns = now_ns,
        .cycle_end_ns = now_ns,
        .cycle_ns = SHORTEST_CYCLE_NS,
    };
}

static bool is_overdrawn(const struct duty *duty)
{
    return duty->debt_ns > OVERDRAFT_NS;
}

static uint16_t affordable_duty(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle,
                                double elapsed_ns)
{
    double share = allowance->share * TRAPS_PART;
    if (share <= 0 || elapsed_ns <= 0)
        return FULL_DUTY;
    double before = (double)duty->pace.duty / FULL_DUTY;
    double load = (double)cycle->cost_ns / share / (elapsed_ns * before);
    duty->load = MAX(load, duty->load * LOAD_MEMORY + load * (1 - LOAD_MEMORY));
    double spent_ns = ((double)cycle->cost_ns + ((before < 1) + cycle->bursts) * ATTACHING_NS) / share;
    duty->debt_ns = CLAMP(duty->debt_ns + spent_ns - elapsed_ns * allowance->earned, -CREDIT_NS, 2 * OVERDRAFT_NS);
    if (duty->load <= allowance->earned && duty->debt_ns <= 0)
        return FULL_DUTY;

    double affordable = allowance->earned / MAX(duty->load, 1e-9) * exp2(-duty->debt_ns / HALVING_DEBT_NS);
    double needed = REFILLS_A_SAMPLE * duty->page / MOST_ALLOCATIONS_A_SAMPLE;
    if (duty->pace.young)
        needed = MAX(needed, YOUNG_DUTY * MIN(1 - duty->debt_ns / YOUNG_DEBT_NS, 1));
    if (is_overdrawn(duty))
        needed = MIN(needed, allowance->earned / MAX(duty->load, 1e-9) *
                                 exp2((OVERDRAFT_NS - duty->debt_ns) / HALVING_DEBT_NS));
    double part = CLAMP(MAX(affordable, needed), LEAST_DUTY, 1);
    /* Taking the probe out can cost more than it saves. */
    bool saves = (1 - part) * duty->load * share * (double)duty->cycle_ns > ATTACHING_NS;
    return saves ? (uint16_t)(FULL_DUTY * part) : FULL_DUTY;
}

/* A process runs slower while the probe is in, so a window holds less than its share of the allocations. The VM's count
 * tells by how much. Only what the traps can explain is believed, since the rest is a change in the program's pace. */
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
    double most = MIN(1 + SLOWDOWN_A_TRAP * recent->cost_ns / recent->length_ns, LARGEST_SLOWDOWN);
    return CLAMP(recent->allocations / recent->estimate, 1, most);
}

void duty_plan(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle, GRand *random,
               uint64_t now_ns)
{
    uint16_t before = duty->pace.duty;
    bool hindered = cycle->hindered;
    double slowdown = measure_slowdown(duty, cycle);
    if (cycle->refills > 0)
        duty->page = slowdown * (double)cycle->refilled / (double)cycle->refills;
    duty->pace.share_ppm = (uint64_t)ceil(allowance->share * (1 - TRAPS_PART) * 1e6);
    duty->pace.earned = (uint16_t)(allowance->earned * FULL_DUTY);
    duty->pace.young = duty->can_be_young && now_ns - duty->born_ns < YOUTH_NS;
    duty->pace.duty = affordable_duty(duty, allowance, cycle, (double)(now_ns - duty->cycle_start_ns));
    /* Bursts need the whole overdraft, so what a young program's duty drew is written off, once. */
    if (cycle->starving && duty->pace.young) {
        duty->debt_ns -= CLAMP(duty->debt_ns, 0, YOUNG_DEBT_NS);
        duty->pace.young = duty->can_be_young = false;
    }
    duty->pace.bursts = duty->quick_removal && !is_overdrawn(duty);
    uint64_t cycles = duty->quick_removal && duty->pace.young ? YOUNG_CYCLES_OF_AGE : CYCLES_OF_AGE;
    /* A process that seldom runs does less in a cycle, and earns less to pay for the probe's comings and goings. */
    double stretch = BUSY_EARNINGS / CLAMP(allowance->earned, IDLE_EARNINGS, BUSY_EARNINGS);
    uint64_t shortest_ns = (uint64_t)(SHORTEST_CYCLE_NS * stretch);
    uint64_t usual_ns = CLAMP((now_ns - duty->born_ns) / cycles, shortest_ns, USUAL_CYCLE_NS);
    duty->cycle_ns =
        CLAMP(hindered ? duty->cycle_ns * 2 : duty->cycle_ns - duty->cycle_ns / 16, usual_ns, LONGEST_CYCLE_NS);

    /* A load that has just risen may be a short burst, and may be rising still. */
    uint64_t cycle_ns =
        !hindered && duty->pace.duty < before / 2 ? MAX(duty->cycle_ns / 4, SHORTEST_CYCLE_NS) : duty->cycle_ns;
    bool whole = duty->pace.duty == FULL_DUTY;
    double length_ns = (double)(whole ? SHORTEST_CYCLE_NS : cycle_ns) * g_rand_double_range(random, 0.5, 1.5);
    double window_ns = length_ns * duty->pace.duty / FULL_DUTY;
    duty->cycle_start_ns = now_ns;
    duty->cycle_end_ns = now_ns + (uint64_t)length_ns;
    duty->pace.window_start_ns = now_ns + (uint64_t)((length_ns - window_ns) * g_rand_double(random));
    duty->pace.window_end_ns = whole ? NEVER_NS : duty->pace.window_start_ns + (uint64_t)window_ns;
    duty->pace.scale = (uint32_t)((whole ? 1 : slowdown) * FULL_DUTY * FULL_DUTY / duty->pace.duty);
    duty->pace.window += before < FULL_DUTY || !whole;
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
