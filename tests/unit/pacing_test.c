/* The pace of allocation sampling: the governor's share for it, and the probe's duty on a simulated clock. */
#include "profilers/alloc/duty_cycle.h"
#include "record/governor.h"
#include "util/clock.h"

#include "support/expect.h"

#define TARGET 0.02
#define SHARE 0.01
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
            duty_plan(duty, &(struct allowance){share, 1},
                      &(struct cycle){.cost_ns = simulation->cycle_cost_ns, .delayed = delayed}, simulation->random,
                      now_ns);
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
    cr_expect_eq(run(&simulation, SHARE / 100, SHARE / 50, false, 60).least_duty, FULL_DUTY);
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
        duty_plan(duty, &(struct allowance){SHARE, 1}, &cycle, simulation.random, duty->cycle_end_ns);
    }
    return (double)duty->pace.scale * duty->pace.duty / FULL_DUTY / FULL_DUTY;
}

Test(pacing, weights_make_up_for_a_process_that_the_traps_slow_down_but_not_for_chance)
{
    cr_expect_float_eq(scale_when(0.5, 0.3), 2, 0.05);
    cr_expect_lt(scale_when(0.5, 0.01), 1.15);
}

Test(pacing, fast_allocation_from_large_pages_overdraws_the_share_for_a_while_to_keep_its_samples)
{
    g_auto(Simulation) simulation = simulation_new();
    const struct allowance allowance = {SHARE, 1};
    uint16_t duties[100];
    for (size_t index = 0; index < G_N_ELEMENTS(duties); index++) {
        uint64_t traps = UINT64_C(2000) * simulation.duty.pace.duty / FULL_DUTY;
        struct cycle cycle = {
            .cost_ns = traps * 3000, .refills = traps, .refilled = traps * 1500, .allocations = 3000000};
        duty_plan(&simulation.duty, &allowance, &cycle, simulation.random, simulation.now_ns += SECOND_NS / 10);
        duties[index] = simulation.duty.pace.duty;
    }
    cr_expect_gt(duties[5], FULL_DUTY * 1500 / MOST_ALLOCATIONS_A_SAMPLE);
    cr_expect_lt(duties[99] * 0.06 / FULL_DUTY, SHARE / 2);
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

Test(pacing, a_process_that_seldom_runs_gets_longer_cycles)
{
    g_auto(Simulation) simulation = simulation_new();
    duty_plan(&simulation.duty, &(struct allowance){SHARE, 1}, &(struct cycle){0}, simulation.random, SECOND_NS);
    uint64_t busy_ns = simulation.duty.cycle_ns;
    duty_plan(&simulation.duty, &(struct allowance){SHARE, 0.1}, &(struct cycle){0}, simulation.random, SECOND_NS);
    cr_expect_eq(simulation.duty.cycle_ns, 5 * busy_ns);
}
