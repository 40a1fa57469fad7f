/* The governor, on a simulated clock. The model spends as the BPF programs do, and closes windows as the recorder does.
 */
#include "record/governor.h"

#include "util/clock.h"

#include "support/expect.h"

#define STEP_NS ((uint64_t)WAIT_WINDOW_NS)
#define STEPS_A_SECOND (SECOND_NS / STEP_NS)
#define TARGET 0.02

TestSuite(governor, .timeout = TEST_TIMEOUT_SECONDS);

/* Of a process that keeps one CPU busy. Counts are for a second, and costs for each. */
struct load {
    double sample_ns;
    double waits, wait_ns;
    double switches, switch_ns;
    double gc_steps, gc_step_ns;
    double poll_ns;
    double extra_waits; /* that its threads need beyond the budget */
    double untimed;     /* beyond the cost of waits and switches, as a part of it */
    double own;         /* a share of one core that no limit changes */
};

static const struct load LIGHT = {20e3, 100, 5e3, 1000, 200, 20, 10e3, 50e3, 0, 0, 0};
static const struct load PING_PONG = {20e3, 200e3, 5e3, 200e3, 200, 0, 0, 50e3, 0, 0, 0};

struct model {
    struct governor governor;
    uint32_t rate_hz;
    GRand *random;
    struct costs window;
    uint64_t now_ns;
    uint64_t next_tick_ns;
    uint64_t next_poll_ns;
    uint64_t sampled_ns;
    uint32_t ticks;
    uint32_t ticks_due;
};

struct outcome {
    double cost; /* a share of one core */
    double unshared_cost;
    uint32_t least_stride;
    uint32_t most_stride;
    uint32_t hook_changes;
    uint32_t gc_retries;
    uint64_t longest_gap_ns; /* between CPU samples */
};

static void model_clear(struct model *model)
{
    g_rand_free(model->random);
}

typedef struct model Model;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Model, model_clear)

static struct model model_of(double target, uint32_t rate_hz, uint32_t seed)
{
    struct model model = {.rate_hz = rate_hz, .random = g_rand_new_with_seed(TEST_SEED + seed)};
    governor_init(&model.governor, target, rate_hz);
    return model;
}

static uint64_t about(struct model *model, double value)
{
    return (uint64_t)(value * g_rand_double_range(model->random, 0.9, 1.1));
}

static void charge_sample(struct model *model, uint64_t cost_ns)
{
    model->window.cpu_ns += cost_ns;
    model->window.spike_ns += MAX(cost_ns, LONG_SAMPLE_NS) - LONG_SAMPLE_NS;
}

static void tick(struct model *model, const struct load *load, struct outcome *outcome)
{
    uint32_t stride = model->governor.limits.pace.stride;
    if (++model->ticks < model->ticks_due && model->ticks < 2 * stride)
        return;
    model->ticks = 0;
    model->ticks_due = stride > 1 ? stride - stride / 2 + random_below(model->random, stride | 1) : 0;
    charge_sample(model, about(model, load->sample_ns));
    outcome->longest_gap_ns = MAX(outcome->longest_gap_ns, model->next_tick_ns - model->sampled_ns);
    model->sampled_ns = model->next_tick_ns;
}

static void spend(struct model *model, const struct load *load, struct outcome *outcome)
{
    const struct governor *governor = &model->governor;
    struct costs *window = &model->window;
    double seconds = seconds_in(STEP_NS);
    model->now_ns += STEP_NS;
    window->elapsed_ns += STEP_NS;
    for (; model->next_tick_ns < model->now_ns; model->next_tick_ns += SECOND_NS / model->rate_hz)
        tick(model, load, outcome);

    uint64_t switches = about(model, load->switches * seconds);
    window->switches += switches;
    if (governor->limits.gc_probes)
        window->gc_ns += about(model, load->gc_steps * seconds * load->gc_step_ns);
    if (!governor->limits.pace.polled) {
        uint64_t waits = about(model, load->waits * seconds);
        waits = governor->limits.pace.wait_budget ? MIN(waits, governor->limits.pace.wait_budget) : waits;
        uint64_t extra_waits = about(model, load->extra_waits * seconds);
        waits += extra_waits;
        window->waits += waits;
        window->extra_waits += extra_waits;
        window->wait_ns += about(model, (double)waits * load->wait_ns);
        window->hook_ns += (uint64_t)((double)switches * load->switch_ns);
        model->next_poll_ns = model->now_ns;
    }
    while (model->next_poll_ns < model->now_ns) {
        window->polls++;
        window->poll_ns += about(model, load->poll_ns);
        model->next_poll_ns += about(model, (double)governor->limits.poll_interval_ns);
    }
}

static struct outcome run(struct model *model, const struct load *load, uint32_t seconds)
{
    struct governor *governor = &model->governor;
    struct outcome outcome = {.least_stride = UINT32_MAX};
    for (uint64_t step = 0; step < seconds * STEPS_A_SECOND; step++) {
        uint64_t before_ns = costs_total(&model->window);
        spend(model, load, &outcome);
        outcome.cost += seconds_in(costs_total(&model->window) - before_ns) / seconds;
        const struct governor before = *governor;
        if (model->window.elapsed_ns >= SECOND_NS ||
            seconds_in(costs_total(&model->window)) > governor->limits.target / 2) {
            model->window.untimed_wait_ns = (uint64_t)(load->untimed * (double)model->window.wait_ns);
            model->window.unshared_ns =
                model->window.untimed_wait_ns + (uint64_t)(load->untimed * (double)model->window.hook_ns +
                                                           load->own * (double)model->window.elapsed_ns);
            outcome.unshared_cost += seconds_in(model->window.unshared_ns) / seconds;
            governor_update(governor, &model->window);
            model->window = (struct costs){0};
        }
        outcome.least_stride = MIN(outcome.least_stride, governor->limits.pace.stride);
        outcome.most_stride = MAX(outcome.most_stride, governor->limits.pace.stride);
        outcome.hook_changes += governor->limits.pace.polled != before.limits.pace.polled;
        outcome.gc_retries += governor->limits.gc_probes && !before.limits.gc_probes;
    }
    return outcome;
}

static bool is_at_full_pace(const struct governor *governor)
{
    return governor->limits.pace.stride == 1 && !governor->limits.pace.polled && governor->limits.gc_probes;
}

/* Each doubling of `least` is as likely as any other. */
static double spread(struct model *model, double least, uint32_t doublings)
{
    return least * (1U << random_below(model->random, doublings)) * g_rand_double_range(model->random, 1, 2);
}

static struct load any_load(struct model *model)
{
    struct load load = LIGHT;
    load.sample_ns = spread(model, 4e3, 9);
    load.waits = load.switches = spread(model, 10, 15);
    load.wait_ns = spread(model, 2e3, 5);
    load.gc_steps = spread(model, 1, 9);
    load.poll_ns = spread(model, 20e3, 7);
    return load;
}

Test(governor, it_stays_out_of_the_way_under_the_target)
{
    struct load load = LIGHT;
    load.sample_ns = 160e3; /* with the rest, some 85% of the target */
    g_auto(Model) model = model_of(TARGET, 99, 0);
    struct outcome outcome = run(&model, &load, 300);
    cr_expect_eq(outcome.most_stride, 1);
    cr_expect_eq(outcome.hook_changes + outcome.gc_retries, 0);
    cr_expect_gt(model.governor.limits.pace.wait_budget, load.waits / STEPS_A_SECOND);
}

Test(governor, costs_that_are_in_no_share_slow_cpu_samples_before_they_end_the_hook)
{
    static const struct {
        double own;
        bool at_full_rate, polled;
    } CASES[] = {{0, true, false}, {0.009, false, false}, {0.015, false, true}};
    struct load load = {25e3, 3000, 10e3, 3000, 1300, .poll_ns = 50e3, .untimed = 0.75};
    g_auto(Model) model = model_of(TARGET, 99, 0);
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        load.own = CASES[index].own;
        run(&model, &load, 30);
        struct outcome outcome = run(&model, &load, 120);
        cr_expect_leq(outcome.cost + outcome.unshared_cost, TARGET * 1.03, "%g with %g", outcome.cost,
                      outcome.unshared_cost);
        cr_expect_eq(outcome.most_stride == 1, CASES[index].at_full_rate, "at %g", load.own);
        cr_expect_leq(outcome.most_stride, 2 * outcome.least_stride, "at %g", load.own);
        cr_expect(model.governor.limits.pace.polled == CASES[index].polled && !outcome.hook_changes, "at %g", load.own);
    }
    run(&model, &LIGHT, 15);
    cr_expect(is_at_full_pace(&model.governor));
}

Test(governor, a_server_near_the_target_loses_stacks_of_waits_before_any_cpu_sample)
{
    struct load server = {55e3, 3000, 20e3, 3000, 1300, .untimed = 0.75};
    g_auto(Model) model = model_of(TARGET, 99, 0);
    cr_expect_eq(run(&model, &server, 10).most_stride, 1, "its first waits cost four times the guess");
    uint32_t usual_budget = model.governor.limits.pace.wait_budget;

    struct load slower = server;
    slower.sample_ns *= 1.3;
    slower.wait_ns *= 1.3;
    slower.switch_ns *= 1.3;
    struct outcome outcome = run(&model, &slower, 60);
    cr_expect_eq(outcome.most_stride, 1);
    cr_expect_leq(outcome.cost + outcome.unshared_cost, TARGET, "%g", outcome.cost + outcome.unshared_cost);
    cr_expect_lt(model.governor.limits.pace.wait_budget, usual_budget / 1.3);
    run(&model, &server, 3);
    cr_expect_gt(model.governor.limits.pace.wait_budget, usual_budget * 0.7);
}

Test(governor, one_burst_of_the_profilers_own_time_slows_nothing)
{
    struct load writing = LIGHT;
    writing.own = 0.5;
    g_auto(Model) model = model_of(TARGET, 99, 0);
    run(&model, &LIGHT, 5);
    run(&model, &writing, 1);
    cr_expect(is_at_full_pace(&model.governor));
    struct outcome outcome = run(&model, &LIGHT, 10);
    cr_expect(outcome.most_stride == 1 && outcome.hook_changes == 0);
}

Test(governor, samples_that_name_many_frames_slow_nothing_unless_they_go_on)
{
    struct load naming = LIGHT;
    naming.sample_ns = 6e6;
    g_auto(Model) model = model_of(TARGET, 99, 0);
    for (int minute = 0; minute < 3; minute++) {
        for (int stack = 0; stack < 3; stack++)
            charge_sample(&model, (uint64_t)naming.sample_ns);
        cr_expect_eq(run(&model, &LIGHT, 60).most_stride, 1, "in minute %d", minute);
    }
    run(&model, &naming, 1);
    double cost = run(&model, &naming, 30).cost;
    cr_expect(cost <= TARGET && cost > TARGET / 2, "%g", cost);
}

static uint64_t poll_interval_after(uint64_t polls, uint64_t poll_ns)
{
    struct governor governor;
    governor_init(&governor, TARGET, 99);
    uint64_t elapsed_ns = polls * governor.limits.poll_interval_ns;
    governor_update(&governor, &(struct costs){.elapsed_ns = elapsed_ns, .polls = polls, .poll_ns = polls * poll_ns});
    return governor.limits.poll_interval_ns;
}

Test(governor, many_dear_polls_lengthen_the_interval_at_once_and_a_few_only_double_it)
{
    cr_expect_leq(poll_interval_after(2, 20 * MILLISECOND_NS), 20 * MILLISECOND_NS);
    uint64_t poll_ns = MILLISECOND_NS / 2;
    cr_expect_lt((double)poll_ns / (double)poll_interval_after(20, poll_ns), TARGET * 2 / 3);
}

Test(governor, any_load_comes_within_the_target_and_stays_steady)
{
    static const uint32_t RATES[] = {9, 99, 999};
    static const double TARGETS[] = {0.005, TARGET, 0.2};
    for (uint32_t seed = 0; seed < 450; seed++) {
        double target = TARGETS[seed / 3 % 3];
        g_auto(Model) model = model_of(target, RATES[seed % 3], seed);
        struct load load = any_load(&model);
        run(&model, &load, 60); /* a stride of seconds is decided only twice a minute */
        struct outcome outcome = run(&model, &load, 120);
        cr_expect_leq(outcome.cost, target, "seed %u costs %g of %g", seed, outcome.cost, target);
        cr_expect_leq(outcome.most_stride, 2 * outcome.least_stride + 1, "seed %u strides from %u to %u", seed,
                      outcome.least_stride, outcome.most_stride);
        cr_expect_leq(outcome.hook_changes, 1, "seed %u", seed);
    }
}

Test(governor, the_target_holds_when_every_cost_is_just_under_its_share)
{
    const struct load load = {2e6, 5000, 5e3, 36.3e3, 200, 454, 10e3, 50e3, 0, 0, 0};
    g_auto(Model) model = model_of(TARGET, 99, 0);
    run(&model, &load, 10);
    double cost = run(&model, &load, 120).cost;
    cr_expect_leq(cost, TARGET, "%g", cost);
}

Test(governor, samples_that_are_rarer_than_windows_are_paced_steadily)
{
    static const struct {
        uint32_t rate_hz;
        double sample_ns;
    } CASES[] = {{1, 300e3}, {9, 200e3}, {99, 100e3}, {99, 250e3}};
    const double target = 0.0001;
    for (uint32_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        const struct load load = {.sample_ns = CASES[index].sample_ns};
        g_auto(Model) model = model_of(target, CASES[index].rate_hz, index);
        run(&model, &load, 60);
        struct outcome outcome = run(&model, &load, 600);
        cr_expect(outcome.cost <= target && outcome.cost > target / 2, "case %u costs %g", index, outcome.cost);
        cr_expect_leq(outcome.most_stride, 2 * outcome.least_stride, "case %u strides from %u to %u", index,
                      outcome.least_stride, outcome.most_stride);
    }
}

Test(governor, a_sudden_load_is_cut_within_a_second_and_no_further_than_need_be)
{
    struct load load = LIGHT;
    g_auto(Model) model = model_of(TARGET, 99, 0);
    run(&model, &load, 60);
    load.sample_ns = 2e6;
    run(&model, &load, 1);
    double cost = run(&model, &load, 5).cost;
    cr_expect(cost <= TARGET && cost > TARGET / 2, "%g", cost);
}

Test(governor, every_measure_is_undone_when_the_load_falls)
{
    const struct load heavy = {2e6, 200e3, 100e3, 200e3, 200, 5000, 10e3, 1e6, 0, 0, 0};
    g_auto(Model) model = model_of(TARGET, 99, 0);
    run(&model, &heavy, 25);
    cr_assert(model.governor.limits.pace.stride > 1 && model.governor.limits.pace.polled &&
              !model.governor.limits.gc_probes);
    run(&model, &LIGHT, 15);
    cr_expect(is_at_full_pace(&model.governor));
    cr_expect_gt(model.governor.limits.pace.wait_budget, LIGHT.waits / STEPS_A_SECOND);
}

Test(governor, no_load_pauses_it_for_over_ten_seconds_at_any_rate)
{
    const struct load crushing = {1e9, 1e6, 1e6, 1e6, 1e3, 1e3, 1e6, 1e9, 0, 0, 0};
    for (uint32_t rate_hz = 1; rate_hz <= 1000; rate_hz += 1 + rate_hz / 8) {
        g_auto(Model) model = model_of(0.001, rate_hz, rate_hz);
        cr_expect_leq(run(&model, &crushing, 300).longest_gap_ns, 10 * SECOND_NS, "at %u Hz", rate_hz);
        cr_expect_leq(model.governor.limits.poll_interval_ns, 10 * SECOND_NS);
        cr_expect_geq(model.governor.limits.pace.wait_budget, 1);
        run(&model, &(struct load){.sample_ns = 100}, 90);
        cr_expect(is_at_full_pace(&model.governor), "at %u Hz", rate_hz);
    }
}

Test(governor, the_hook_is_given_up_for_polling_and_taken_back)
{
    g_auto(Model) model = model_of(TARGET, 99, 0);
    run(&model, &PING_PONG, 2);
    cr_expect(model.governor.limits.pace.polled);
    cr_expect_eq(run(&model, &PING_PONG, 60).hook_changes, 0);
    cr_expect_eq(run(&model, &LIGHT, 5).hook_changes, 1);
}

Test(governor, the_waits_that_a_crowd_needs_beyond_the_budget_end_the_hook_unless_they_are_one_burst)
{
    struct load crowd = LIGHT;
    crowd.extra_waits = 3500;
    g_auto(Model) model = model_of(TARGET, 99, 0);
    cr_expect_eq(run(&model, &crowd, 1).hook_changes + run(&model, &LIGHT, 10).hook_changes, 0);
    struct outcome outcome = run(&model, &crowd, 60);
    cr_expect(outcome.hook_changes == 1 && outcome.cost <= TARGET, "%u changes, %g", outcome.hook_changes,
              outcome.cost);
}

Test(governor, one_short_window_in_which_the_hook_seems_dear_does_not_end_it)
{
    g_auto(Model) model = model_of(TARGET, 99, 0);
    governor_update(
        &model.governor,
        &(struct costs){.elapsed_ns = 100 * MILLISECOND_NS, .hook_ns = 2 * MILLISECOND_NS, .switches = 100});
    cr_expect_not(model.governor.limits.pace.polled);
}

Test(governor, the_hook_does_not_flap_near_its_limit)
{
    for (uint32_t switches = 10000; switches < 60000; switches += 1000) {
        struct load load = LIGHT;
        load.switches = switches;
        g_auto(Model) model = model_of(TARGET, 99, switches);
        cr_expect_leq(run(&model, &load, 120).hook_changes, 1, "at %u switches a second", switches);
    }
}

Test(governor, the_hook_does_not_flap_under_a_load_that_comes_in_bursts)
{
    g_auto(Model) model = model_of(TARGET, 99, 0);
    uint32_t changes = 0;
    for (int burst = 0; burst < 30; burst++) {
        changes += run(&model, &PING_PONG, 1).hook_changes;
        changes += run(&model, &LIGHT, 2).hook_changes;
    }
    cr_expect_eq(changes, 1, "%u", changes);
}

Test(governor, dear_gc_probes_are_rested_and_retried_without_slowing_the_samples)
{
    struct load load = LIGHT;
    load.sample_ns = 100e3;
    load.gc_steps = 5000;
    g_auto(Model) model = model_of(TARGET, 99, 0);
    struct outcome outcome = run(&model, &load, 120);
    cr_expect(outcome.gc_retries >= 10 && outcome.gc_retries <= 12, "%u", outcome.gc_retries);
    cr_expect_leq(outcome.cost, TARGET);
    cr_expect_eq(outcome.most_stride, 1);
    run(&model, &LIGHT, 11);
    cr_expect(model.governor.limits.gc_probes);
}

Test(governor, off_does_nothing)
{
    const struct load heavy = {2e6, 200e3, 100e3, 200e3, 200, 5000, 10e3, 1e6, 0, 0, 0};
    g_auto(Model) model = model_of(0, 99, 0);
    struct outcome outcome = run(&model, &heavy, 30);
    cr_expect(is_at_full_pace(&model.governor));
    cr_expect(outcome.most_stride == 1 && outcome.hook_changes == 0 && outcome.gc_retries == 0);
    cr_expect_eq(model.governor.limits.pace.wait_budget, 0);
}

static void note_cost(struct host_governor *host, double share)
{
    struct governor governor;
    governor_init(&governor, host->target, 99);
    host_governor_govern(host, &governor, &(struct costs){.elapsed_ns = SECOND_NS, .cpu_ns = (uint64_t)(share * 1e9)});
}

/* Each process would cost `wish` of a core, and its governor holds it to the target. Gives the last total. */
static double run_host(struct host_governor *host, uint32_t processes, double wish, uint64_t *now_ns,
                       uint64_t *spent_ns)
{
    double cost = 0;
    for (int second = 0; second < 60; second++) {
        note_cost(host, MIN(wish, host->target));
        cost = processes * MIN(wish, host->target);
        *spent_ns += (uint64_t)(cost * (double)SECOND_NS);
        *now_ns += SECOND_NS;
        if (host_governor_is_due(host, *now_ns))
            host_governor_update(host, *spent_ns, *now_ns);
    }
    return cost;
}

Test(governor, the_hosts_cap_holds_the_total_and_lets_go_when_the_load_falls)
{
    struct host_governor host;
    uint64_t now_ns = SECOND_NS;
    uint64_t spent_ns = 0;
    host_governor_init(&host, TARGET, 0.1);
    double cost = run_host(&host, 100, 0.005, &now_ns, &spent_ns);
    cr_expect(cost > 0.08 && cost <= 0.1, "%g", cost);
    run_host(&host, 4, 0.005, &now_ns, &spent_ns);
    cr_expect(host.target >= TARGET);
}

Test(governor, a_burst_of_uploads_slows_no_process)
{
    struct host_governor host;
    host_governor_init(&host, TARGET, 0.04);
    host_governor_update(&host, 0, SECOND_NS);
    note_cost(&host, 0.0001);
    host_governor_update(&host, 300 * MILLISECOND_NS, 3 * SECOND_NS);
    cr_expect(host.target >= TARGET);
}
