/* The pace of allocation sampling: the governor's share for it, and the probe's duty on a simulated clock. */
#include "profilers/alloc/duty_cycle.h"
#include "record/governor.h"
#include "util/clock.h"

#include "support/expect.h"

#define TARGET 0.02
#define SHARE 0.01
#define ATTACH_NS 300000ULL
#define LONGEST_PAUSE_NS (10 * SECOND_NS)

TestSuite(pacing, .timeout = TEST_TIMEOUT_SECONDS);

struct simulation {
    struct duty duty;
    GRand *random;
    uint64_t now_ns;
    uint64_t cycle_cost_ns;
};

struct outcome {
    double cost;     /* these two are shares of the time */
    double coverage; /* the time in windows, each weighted as its samples are */
    uint16_t least_duty;
    uint64_t longest_gap_ns;
};

static void simulation_clear(struct simulation *simulation)
{
    g_rand_free(simulation->random);
}

typedef struct simulation Simulation;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Simulation, simulation_clear)

static struct simulation simulation_new(void)
{
    struct simulation simulation = {.random = g_rand_new_with_seed(TEST_SEED), .now_ns = SECOND_NS};
    duty_init(&simulation.duty, false, false, simulation.now_ns);
    return simulation;
}

/* `load` is the share of a core that the traps take while the probe is in. */
static struct outcome run(struct simulation *simulation, double share, double load, bool delayed, uint32_t seconds)
{
    struct duty *duty = &simulation->duty;
    struct outcome outcome = {.least_duty = FULL_DUTY};
    uint64_t probed_ns = simulation->now_ns;
    for (uint64_t end_ns = simulation->now_ns + seconds * SECOND_NS; simulation->now_ns < end_ns;) {
        uint64_t now_ns = simulation->now_ns;
        if (now_ns >= duty->cycle_end_ns) {
            duty_plan(duty, &(struct allowance){share, 1, 0},
                      &(struct cycle){.cost_ns = simulation->cycle_cost_ns, .attach_ns = ATTACH_NS, .delayed = delayed},
                      simulation->random, now_ns);
            simulation->cycle_cost_ns = 0;
        }
        simulation->now_ns = duty_next_change(duty, now_ns);
        cr_assert_gt(simulation->now_ns, now_ns);
        if (!duty_wants_probe(duty, now_ns))
            continue;
        double length = seconds_in(simulation->now_ns - now_ns);
        simulation->cycle_cost_ns += (uint64_t)(load * length * SECOND_NS);
        outcome.cost += load * length / seconds;
        outcome.coverage += length * FULL_DUTY / duty->pace.duty / seconds;
        outcome.least_duty = MIN(outcome.least_duty, duty->pace.duty);
        outcome.longest_gap_ns = MAX(outcome.longest_gap_ns, now_ns - probed_ns);
        probed_ns = simulation->now_ns;
    }
    return outcome;
}

Test(pacing, the_probe_stays_in_while_its_traps_are_cheap)
{
    g_auto(Simulation) simulation = simulation_new();
    struct outcome outcome = run(&simulation, SHARE, SHARE / 10, false, 60);
    cr_expect(outcome.least_duty == FULL_DUTY && outcome.longest_gap_ns == 0);
}

Test(pacing, the_probe_stays_in_when_taking_it_out_would_cost_more_than_its_traps)
{
    g_auto(Simulation) simulation = simulation_new();
    cr_expect_eq(run(&simulation, SHARE / 400, SHARE / 200, false, 60).least_duty, FULL_DUTY);
}

Test(pacing, the_probe_stays_in_when_there_is_no_limit)
{
    g_auto(Simulation) simulation = simulation_new();
    cr_expect_eq(run(&simulation, 0, 0.5, false, 60).least_duty, FULL_DUTY);
    cr_expect_eq(simulation.duty.pace.share_ppm, 0);
}

Test(pacing, dear_traps_keep_within_the_share_and_their_windows_stand_for_all_the_time)
{
    const double loads[] = {0.01, 0.05, 0.3};
    for (size_t index = 0; index < G_N_ELEMENTS(loads); index++) {
        g_auto(Simulation) simulation = simulation_new();
        struct outcome outcome = run(&simulation, SHARE, loads[index], false, 300);
        double samples = (double)simulation.duty.pace.share_ppm / 1e6;
        cr_expect_float_eq(outcome.cost + samples, SHARE, SHARE / 10, "%g at %g", outcome.cost, loads[index]);
        cr_expect_float_eq(outcome.coverage, 1, 0.01);
    }
}

Test(pacing, the_probe_returns_for_good_when_the_load_falls)
{
    g_auto(Simulation) simulation = simulation_new();
    cr_expect_lt(run(&simulation, SHARE, 0.3, false, 30).least_duty, FULL_DUTY / 10);
    run(&simulation, SHARE, 0, false, 20);
    cr_expect_eq(run(&simulation, SHARE, 0, false, 10).least_duty, FULL_DUTY);
}

Test(pacing, a_kernel_that_is_slow_to_remove_probes_gets_longer_cycles_but_no_long_pause)
{
    g_auto(Simulation) simulation = simulation_new();
    struct outcome outcome = run(&simulation, SHARE, 1, true, 3000);
    cr_expect(outcome.longest_gap_ns > SECOND_NS && outcome.longest_gap_ns < LONGEST_PAUSE_NS);
}

static double share_when(double target, double cpu, double busy)
{
    struct governor governor;
    governor_init(&governor, target, 99);
    governor_update(&governor, &(struct costs){.elapsed_ns = SECOND_NS,
                                               .busy_ns = (uint64_t)(busy * SECOND_NS),
                                               .cpu_ns = (uint64_t)(cpu * SECOND_NS)});
    return governor.limits.allocations.share * governor.limits.allocations.earned;
}

static double share_beside(double target, double cpu)
{
    return share_when(target, cpu, 1);
}

Test(pacing, a_process_that_runs_half_of_the_time_gets_half_as_much_for_its_allocations)
{
    cr_expect_float_eq(share_when(TARGET, 0, 0.5), share_when(TARGET, 0, 1) / 2, 1e-9);
    cr_expect_gt(share_when(TARGET, 0, 0), 0);
}

/* `seen` is the part of its share of the allocations that each window holds, and `load` what its traps take of it. */
static double scale_when(double seen, double load)
{
    g_auto(Simulation) simulation = simulation_new();
    struct duty *duty = &simulation.duty;
    for (uint32_t index = 0; index < 50; index++) {
        double part = (double)duty->pace.duty / FULL_DUTY;
        double length = seconds_in(duty->cycle_end_ns - duty->budget.updated_ns);
        struct cycle cycle = {.cost_ns = (uint64_t)(load * part * length * SECOND_NS),
                              .refilled = (uint64_t)(1e7 * length * part * seen),
                              .allocations = (uint64_t)(1e7 * length)};
        duty_plan(duty, &(struct allowance){SHARE, 1, 0}, &cycle, simulation.random, duty->cycle_end_ns);
    }
    return (double)duty->pace.scale * duty->pace.duty / FULL_DUTY / FULL_DUTY;
}

Test(pacing, weights_make_up_for_a_process_that_the_traps_slow_down_but_not_for_chance)
{
    cr_expect_float_eq(scale_when(0.5, 0.3), 2, 0.05);
    cr_expect_lt(scale_when(0.5, 0.01), 1.15);
}

/* What the traps cost in 10 s of 30 million allocations a second, with 1,500 for each refill. */
static double cost_of_fast_allocation(struct simulation *simulation, double most)
{
    struct duty *duty = &simulation->duty;
    double cost = 0;
    for (size_t index = 0; index < 100; index++) {
        uint64_t traps = UINT64_C(2000) * duty->pace.duty / FULL_DUTY;
        struct cycle cycle = {
            .cost_ns = traps * 3000, .refills = traps, .refilled = traps * 1500, .allocations = 3000000};
        duty_plan(duty, &(struct allowance){SHARE, 1, most}, &cycle, simulation->random,
                  simulation->now_ns += SECOND_NS / 10);
        cost += seconds_in(cycle.cost_ns) / 10;
    }
    return cost;
}

Test(pacing, fast_allocation_keeps_its_samples_light_if_the_target_can_pay_for_it)
{
    g_auto(Simulation) simulation = simulation_new();
    cr_expect_gt(cost_of_fast_allocation(&simulation, 10 * SHARE), SHARE);
    cr_expect_gt(simulation.duty.pace.duty, FULL_DUTY * 1500 / MOST_ALLOCATIONS_A_SAMPLE);
    cr_expect_eq(simulation.duty.pace.heaviest, MOST_ALLOCATIONS_A_SAMPLE);
}

Test(pacing, fast_allocation_gets_heavier_samples_and_does_not_exceed_the_target)
{
    g_auto(Simulation) simulation = simulation_new();
    cr_expect_lt(cost_of_fast_allocation(&simulation, 1.5 * SHARE), 1.25 * 1.5 * SHARE * TRAPS_PART);
    cr_expect_gt(simulation.duty.pace.heaviest, 1500 * FULL_DUTY / simulation.duty.pace.duty);
}

Test(pacing, a_probe_for_rare_events_stays_in_through_a_short_burst)
{
    g_auto(Simulation) simulation = simulation_new();
    simulation.duty.needs_whole = true;
    run(&simulation, SHARE, 0, false, 10);
    cr_expect_eq(run(&simulation, SHARE, 2 * SHARE, false, 1).least_duty, FULL_DUTY);
    cr_expect_lt(run(&simulation, SHARE, 2 * SHARE, false, 100).cost, 1.1 * SHARE * TRAPS_PART);
}

Test(pacing, allocations_get_less_while_the_whole_cost_is_over_the_target_and_not_afterwards)
{
    struct governor governor;
    governor_init(&governor, TARGET, 99);
    struct costs within = {.elapsed_ns = SECOND_NS, .allocation_ns = (uint64_t)(TARGET / 2 * SECOND_NS)};
    struct costs over = within;
    over.unshared_ns = over.fault_ns = within.allocation_ns;
    governor_update(&governor, &within);
    double usual = governor.limits.allocations.most;
    for (uint32_t second = 0; second < 5; second++)
        governor_update(&governor, &over);
    cr_expect_lt(governor.limits.allocations.most, usual / 4);
    for (uint32_t second = 0; second < 5; second++)
        governor_update(&governor, &within);
    cr_expect_eq(governor.limits.allocations.most, usual);
}

Test(pacing, a_young_program_keeps_its_limits_through_its_overdraft)
{
    struct governor governor;
    governor_init(&governor, TARGET, 99);
    governor.limits.pace.allocations.young = true;
    governor_update(&governor, &(struct costs){.elapsed_ns = SECOND_NS, .allocation_ns = SECOND_NS / 10});
    cr_expect_gt(governor.limits.allocations.most, TARGET * 3 / 4);
}

static struct limits limits_after(double objects, double buffers)
{
    struct governor governor;
    governor_init(&governor, TARGET, 99);
    governor_update(&governor, &(struct costs){.elapsed_ns = 10 * SECOND_NS}); /* saves up for the burst */
    governor_update(&governor, &(struct costs){.elapsed_ns = SECOND_NS,
                                               .cpu_ns = (uint64_t)(TARGET / 4 * SECOND_NS),
                                               .allocation_ns = (uint64_t)((objects + buffers) * SECOND_NS),
                                               .buffer_ns = (uint64_t)(buffers * SECOND_NS)});
    return governor.limits;
}

Test(pacing, objects_and_buffers_share_what_is_left_and_each_has_what_the_other_does_not_use)
{
    struct limits both = limits_after(TARGET, TARGET);
    double left = both.allocations.most + both.most_for_buffers;
    cr_expect(left > TARGET / 2 && left < TARGET * 3 / 4, "%g", left);
    cr_expect_float_eq(limits_after(TARGET, 0).allocations.most, left, TARGET / 16);
    cr_expect_float_eq(limits_after(0, TARGET).most_for_buffers, left, TARGET / 16);
}

Test(pacing, allocations_get_what_the_rest_leaves_of_the_target_but_never_all_or_nothing)
{
    cr_expect_lt(share_beside(TARGET, 0), TARGET);
    cr_expect_lt(share_beside(TARGET, 0.8 * TARGET), share_beside(TARGET, 0));
    cr_expect_leq(share_beside(TARGET, 0.8 * TARGET), 0.2001 * TARGET);
    cr_expect_gt(share_beside(TARGET, 5 * TARGET), 0);
}

Test(pacing, allocations_have_no_limit_when_the_target_is_off)
{
    cr_expect_eq(share_beside(0, 0.5), 0);
}

Test(pacing, a_young_program_is_probed_for_more_of_the_time_and_then_keeps_to_its_share)
{
    g_auto(Simulation) young = simulation_new();
    g_auto(Simulation) old = simulation_new();
    duty_init(&young.duty, true, false, young.now_ns);
    uint16_t young_duty = run(&young, SHARE, 3 * SHARE, false, 2).least_duty;
    cr_expect(young_duty > 2 * run(&old, SHARE, 3 * SHARE, false, 2).least_duty, "%u", young_duty);

    cr_expect(run(&young, SHARE, 3 * SHARE, false, 120).cost < SHARE / 2);
}

static uint64_t first_cycle_ns(double earned, uint64_t attach_ns)
{
    g_auto(Simulation) simulation = simulation_new();
    duty_plan(&simulation.duty, &(struct allowance){SHARE, earned, 0}, &(struct cycle){.attach_ns = attach_ns},
              simulation.random, 4 * SECOND_NS);
    return simulation.duty.cycle_ns;
}

Test(pacing, cycles_are_longer_with_a_small_allowance_and_where_attaching_is_dear)
{
    cr_expect_gt(first_cycle_ns(0.1, ATTACH_NS), first_cycle_ns(1, ATTACH_NS) * 3 / 2);
    cr_expect_gt(first_cycle_ns(1, 10 * ATTACH_NS), first_cycle_ns(1, ATTACH_NS) * 3 / 2);
}
