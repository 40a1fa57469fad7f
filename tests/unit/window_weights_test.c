/* The bytes of large buffers, from windows in which a simulated process runs slower. */
#include "profilers/alloc/window_weights.h"

#include "profile/analysis/sampling_error.h"
#include "profile/labels.h"

#include "support/expect.h"
#include "support/rows.h"

#include <math.h>

#define CYCLE_NS 1e9
#define WINDOW_NS 1e7
#define TRAP_NS 1000.0 /* as it was measured */
#define SIZE 2000

static struct profile_builder *builder;
static struct window_weights *weights;
static struct window_totals totals;

static void open_all(void)
{
    builder = builder_new(&(struct recording_options){.allocations = true});
    weights = window_weights_new();
}

static void close_all(void)
{
    window_weights_free(weights);
    builder_free(builder);
}

TestSuite(window_weights, .init = open_all, .fini = close_all, .timeout = TEST_TIMEOUT_SECONDS);

/* The window meets a flood in which a buffer takes `work_ns`, and its trap really `trap_ns`. */
static void probe_flood(double work_ns, double trap_ns, double allocations)
{
    uint32_t requests = (uint32_t)(WINDOW_NS / (work_ns + trap_ns));
    row_id row = row_with(builder, "flood", (struct row_spec){.pid = 7});
    for (uint32_t index = 0; index < requests; index++)
        window_weights_add(weights, row, 100, SIZE);
    window_weights_end_cycle(
        weights, &(struct probed_cycle){(uint64_t)allocations, requests, CYCLE_NS, WINDOW_NS, requests * TRAP_NS, 100});
}

static struct sampled_sum entered(void)
{
    window_weights_enter(weights, builder, &totals);
    const struct profile *profile = builder_profile(builder);
    struct sampling_model model =
        sampling_model_of(profile, (uint32_t)profile_find_type(profile, TYPE_ALLOCATED_BYTES));
    struct sampled_sum sum = {0};
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        sampled_sum_add(&sum, (struct sampled_sum){sample.values[model.type], sampling_error_of(&model, &sample)});
    }
    return sum;
}

Test(window_weights, a_steady_flood_is_right_though_its_traps_cost_other_than_was_measured)
{
    for (uint32_t cycle = 0; cycle < 20; cycle++)
        probe_flood(200, 2 * TRAP_NS, CYCLE_NS / 200);
    struct sampled_sum sum = entered();
    cr_expect_float_eq((double)sum.value / (20 * CYCLE_NS / 200 * SIZE), 1, 0.01);
    cr_expect_lt(sqrt(sum.error.independent), 0.02 * (double)sum.value);
    cr_expect_float_eq(totals.bytes / totals.raw_bytes, 11, 0.1, "the live heap's correction is the slowdown");
}

Test(window_weights, a_flood_that_its_traps_slow_forty_times_is_right_though_some_windows_find_it_off_its_cpu)
{
    for (uint32_t cycle = 0; cycle < 10; cycle++) {
        probe_flood(75, 3 * TRAP_NS, CYCLE_NS / 75);
        window_weights_end_cycle(weights,
                                 &(struct probed_cycle){(uint64_t)(CYCLE_NS / 75), 0, CYCLE_NS, WINDOW_NS, 0, 100});
    }
    cr_expect_float_eq((double)entered().value / (20 * CYCLE_NS / 75 * SIZE), 1, 0.01);
}

/* Half of each cycle makes small objects, a hundred times as fast. */
static double probe_phases(double trap_ns)
{
    double allocations = CYCLE_NS / 2 / 1000 + CYCLE_NS / 2 / 10;
    for (uint32_t cycle = 0; cycle < 200; cycle++) {
        probe_flood(1000, trap_ns, allocations);
        window_weights_end_cycle(
            weights, &(struct probed_cycle){(uint64_t)allocations, WINDOW_NS / 10, CYCLE_NS, WINDOW_NS, 0, 100});
    }
    return 200 * CYCLE_NS / 1000 * SIZE;
}

Test(window_weights, a_flood_in_phases_is_weighted_for_the_time_that_its_traps_took)
{
    double truth = probe_phases(TRAP_NS);
    cr_expect_float_eq((double)entered().value / truth, 1, 0.02);
}

Test(window_weights, what_the_vms_count_cannot_correct_is_in_the_error)
{
    double truth = probe_phases(1.3 * TRAP_NS);
    struct sampled_sum sum = entered();
    cr_expect_lt((double)sum.value, 0.9 * truth);
    cr_expect_gt((double)sum.value + 2 * sqrt(sum.error.independent), truth);
}

Test(window_weights, a_period_without_a_window_is_left_to_the_next)
{
    window_weights_end_cycle(weights, &(struct probed_cycle){.allocations = CYCLE_NS / 1000});
    cr_expect_eq(entered().value, 0);
    probe_flood(1000, TRAP_NS, CYCLE_NS / 1000);
    cr_expect_float_eq((double)entered().value / (2 * CYCLE_NS / 1000 * SIZE), 1, 0.01);
}

Test(window_weights, a_flood_that_allocates_no_objects_keeps_the_windows_weights)
{
    window_weights_add(weights, row_with(builder, "flood", (struct row_spec){.pid = 7}), 100, SIZE);
    window_weights_end_cycle(weights, &(struct probed_cycle){1000, 0, CYCLE_NS, WINDOW_NS, 0, 100});
    cr_expect_float_eq((double)entered().value, 100 * SIZE, 1);
}
