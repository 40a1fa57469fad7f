/* The errors that a profile states, and the measure of repeats that goes into those of allocations. */
#include "profile/analysis/sampling_error.h"

#include "profile/labels.h"
#include "profile/transform/merge.h"
#include "profilers/alloc/weights.h"
#include "sample/overdispersion.h"

#include "support/expect.h"
#include "support/rows.h"

enum {
    PLACES = 40,
    CYCLES = 200,
    WEIGHT = 1000,
};

TestSuite(sampling_error, .timeout = TEST_TIMEOUT_SECONDS);

static double variance_of_total(const struct profile *profile, const char *type)
{
    struct sampling_model model = sampling_model_of(profile, (uint32_t)profile_find_type(profile, type));
    struct sampling_error sum = {0};
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        sampling_error_add(&sum, sampling_error_of(&model, &sample));
    }
    return sampling_variance_of(sum);
}

/* Of two samples, of 1,000 and 9,000 objects of 40 bytes, which are corrected by a factor of 2. */
static struct profile *period_of(uint32_t pid, double step_dispersion)
{
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    struct weights *weights = weights_new();
    struct window_spread *windows = window_spread_new();
    row_id row = row_with(builder, "parse", (struct row_spec){.pid = pid});
    weights_add(weights, row, 1000, MOST_ALLOCATIONS_A_SAMPLE, 40);
    weights_add(weights, row, 9000, MOST_ALLOCATIONS_A_SAMPLE, 40);
    weights_enter(weights, builder, 20000, windows, step_dispersion);
    struct profile *profile = builder_take_profile(builder);
    window_spread_free(windows);
    weights_free(weights);
    builder_free(builder);
    return profile;
}

#define OWN_VARIANCE (2 * 2 * (1000.0 * 999 + 9000.0 * 8999))
#define STEP_VARIANCE (2 * 2 * 10000.0 * 5000)

Test(sampling_error, allocations_have_the_variance_of_their_own_weights_and_repeats)
{
    g_autoptr(Profile) profile = period_of(7, 5000);
    double variance = OWN_VARIANCE + STEP_VARIANCE;
    cr_expect_float_eq(variance_of_total(profile, TYPE_ALLOCATIONS), variance, 1);
    cr_expect_float_eq(variance_of_total(profile, TYPE_ALLOCATED_BYTES), variance * 40 * 40, KILO_SQUARED);
}

Test(sampling_error, merged_periods_of_one_process_repeat_their_step_error_and_other_processes_do_not)
{
    g_autoptr(Profile) merged = NULL;
    const uint32_t pids[] = {7, 7, 8, 7};
    for (size_t index = 0; index < G_N_ELEMENTS(pids); index++) {
        g_autoptr(Merger) merger = merger_new();
        g_autoptr(Profile) earlier = g_steal_pointer(&merged);
        g_autoptr(Profile) period = period_of(pids[index], 5000);
        cr_assert(!earlier || merger_add(merger, earlier, NULL, FULL_COVERAGE, NULL));
        cr_assert(merger_add(merger, period, NULL, FULL_COVERAGE, NULL));
        merged = merger_finish(merger);
    }
    double variance = 4 * OWN_VARIANCE + (3 * 3 + 1) * STEP_VARIANCE;
    cr_expect_float_eq(variance_of_total(merged, TYPE_ALLOCATIONS) / variance, 1, 0.01);
    cr_expect_float_eq(variance_of_total(merged, TYPE_ALLOCATED_BYTES) / (variance * 40 * 40), 1, 0.01);
}

Test(sampling_error, a_year_of_a_flood_keeps_its_whole_error_and_a_small_row_beside_it_keeps_its_own)
{
    const double flood = 6e11, small = 3e4; /* bytes a minute; each has a standard error of a tenth in either part */
    const uint32_t days = 365, minutes = 24 * 60;
    g_autoptr(Merger) merger = merger_new();
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    for (uint32_t day = 0; day < days; day++) {
        for (int is_small = 0; is_small <= 1; is_small++) {
            double bytes = is_small ? small : flood * minutes;
            row_id row = row_with(builder, is_small ? "small" : "flood", (struct row_spec){.pid = 7});
            builder_add_value(builder, row, VALUE_ALLOCATIONS, 1000);
            weights_enter_buffers(builder, row,
                                  (struct buffer_estimate){bytes, bytes * bytes / 100, bytes * bytes / 100});
        }
        g_autoptr(Profile) period = builder_take_profile(builder);
        cr_assert(merger_add(merger, period, NULL, FULL_COVERAGE, NULL));
    }
    builder_free(builder);
    g_autoptr(Profile) merged = merger_finish(merger);
    struct sampling_model model = sampling_model_of(merged, (uint32_t)profile_find_type(merged, TYPE_ALLOCATED_BYTES));
    for (uint32_t is_small = 0; is_small <= 1; is_small++) {
        struct sample sample = profile_sample(merged, is_small);
        double bytes = is_small ? small : flood * minutes;
        cr_expect_float_eq(sampling_error_of(&model, &sample).independent / (bytes * bytes / 100), days + days * days,
                           1);
    }
}

Test(sampling_error, a_value_is_given_the_variance_of_one_more_sample)
{
    cr_expect_float_eq(sampled_sum_variance((struct sampled_sum){10, {100, 0}}), 200, 1e-9);
    cr_expect_float_eq(sampled_sum_variance((struct sampled_sum){1000, {10000, 0}}), 10100, 1e-9);
}

Test(sampling_error, a_profile_without_variances_is_judged_by_its_samples_and_its_comments)
{
    g_autoptr(Profile) profile = profile_new();
    profile_add_type(profile, TYPE_ALLOCATIONS, "count");
    profile_add_type(profile, TYPE_ALLOCATION_SAMPLES, "count");
    uint32_t location = profile_add_location(profile, "parse", "app.rb", 1, 2);
    profile_add_sample(profile, &(struct sample){&location, 1, NULL, 0, (const int64_t[]){1000, 4}});

    cr_expect_float_eq(variance_of_total(profile, TYPE_ALLOCATIONS), 1000.0 * 1000 / 4, 1);
    cr_expect_eq(sampling_model_of(profile, 0).kind, SAMPLING_UNKNOWN);
    profile_add_comment(profile, "profiler=rbprof-bpf 0.1.0");
    cr_expect_eq(sampling_model_of(profile, 0).kind, SAMPLING_KNOWN);
    profile_add_comment(profile, "allocations=exact");
    cr_expect_eq(sampling_model_of(profile, 0).kind, SAMPLING_EXACT);
    cr_expect_float_eq(variance_of_total(profile, TYPE_ALLOCATIONS), 0, 1e-9);
    profile_add_comment(profile, "allocations=sampled");
    cr_expect_eq(sampling_model_of(profile, 0).kind, SAMPLING_KNOWN);
}

/* Each cycle has the same places, and starts at one of `starts` points of a loop. Gives 1 / the independent samples. */
static double repeated_share(int32_t starts, int32_t sites)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct overdispersion *overdispersion = overdispersion_new();
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        g_autoptr(GRand) loop = g_rand_new_with_seed((guint32)g_rand_int_range(random, 0, starts));
        for (uint64_t place = 0; place < PLACES; place++)
            overdispersion_add(overdispersion, (uint64_t)g_rand_int_range(loop, 0, sites), place, WEIGHT);
    }
    double dispersion = overdispersion_take(overdispersion);
    cr_expect_float_eq(overdispersion_take(overdispersion), 0, 1e-9);
    overdispersion_free(overdispersion);
    return dispersion / (CYCLES * PLACES * WEIGHT);
}

Test(sampling_error, a_loop_that_keeps_step_with_the_collector_is_worth_its_distinct_samples)
{
    cr_expect_float_eq(repeated_share(1, 100) * PLACES, 1, 0.15);
    cr_expect_float_eq(repeated_share(4, 100) * 4 * PLACES, 1, 0.15);
}

Test(sampling_error, sites_that_meet_at_a_place_by_chance_are_no_repeats)
{
    cr_expect_lt(repeated_share(INT32_MAX, 100) * CYCLES * PLACES, 0.5);
    cr_expect_lt(repeated_share(INT32_MAX, 3) * PLACES, 0.05);
}

/* Steady work at ten lines, but for one window at ten others. Gives the dispersion of a line, in windows' weights. */
static double dispersion_by_windows(uint32_t count, double duty, const char *stack)
{
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    struct window_spread *windows = window_spread_new();
    for (uint32_t window = 0; window < count; window++) {
        window_spread_set_window(windows, builder_profile(builder), window, duty);
        for (uint32_t sample = 0; sample < PLACES; sample++) {
            g_autofree char *drawn = g_strdup_printf(window == CYCLES / 2 ? "rare%u;import" : "line%u;serve",
                                                     (unsigned)random_below(random, 10));
            window_spread_add(windows, row_with(builder, drawn, (struct row_spec){.pid = 7}), WEIGHT);
        }
    }
    row_id row = row_with(builder, stack, (struct row_spec){.pid = 7});
    double dispersion = window_spread_dispersion(windows, builder_profile(builder), row);
    window_spread_free(windows);
    builder_free(builder);
    return dispersion / (PLACES * WEIGHT);
}

Test(sampling_error, a_phase_that_one_window_saw_counts_as_one_sample_and_leaves_steady_work_precise)
{
    cr_expect_float_eq(dispersion_by_windows(CYCLES, 0.1, "rare3;import"), 1.7, 0.3);
    cr_expect_lt(dispersion_by_windows(CYCLES, 0.1, "line3;serve"), 0.01);
    cr_expect_float_eq(dispersion_by_windows(CYCLES, 1, "rare3;import"), 0, 1e-9);
}

Test(sampling_error, a_lone_window_counts_as_one_sample_of_the_time_that_it_did_not_see)
{
    cr_expect_float_eq(dispersion_by_windows(1, 0.1, "line3;serve"), 0.9, 1e-6);
    cr_expect_lt(dispersion_by_windows(10, 0.1, "line3;serve"), 0.03);
}

Test(sampling_error, a_rows_error_reaches_its_share_of_what_was_skipped)
{
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    struct profile *profile = builder_profile(builder);
    profile_add_comment(profile, "profiler=rbprof-bpf 0.1.0");
    row_id row = row_with(builder, "parse", (struct row_spec){.pid = 7});
    builder_add_value(builder, row, VALUE_ALLOCATIONS, 6000);
    builder_add_value(builder, row, VALUE_ALLOCATION_SAMPLES, 6);
    builder_add_variance(builder, row, VALUE_ALLOCATIONS, VARIANCE_OWN, 9);
    builder_add_value(builder, row_with(builder, FRAME_SKIPPED, (struct row_spec){.pid = 7}), VALUE_ALLOCATIONS, 4000);

    cr_expect_float_eq(variance_of_total(profile, TYPE_ALLOCATIONS), 9 + 2000.0 * 2000, 1);
    builder_free(builder);
}

Test(sampling_error, a_sleep_is_known_to_a_tick_unless_waits_were_sampled)
{
    const double tick_ns = 1e7;
    struct profile_builder *builder =
        builder_new(&(struct recording_options){.rate_hz = (uint32_t)(1e9 / tick_ns), .wall = true});
    struct profile *profile = builder_profile(builder);
    row_id row = row_with(builder, "nap", (struct row_spec){.pid = 7, .state = STATE_SLEEPING});
    builder_add_value(builder, row, VALUE_WALL_TIME, 1000 * (uint64_t)tick_ns);

    profile_add_comment(profile, "waits=exact");
    cr_expect_float_eq(variance_of_total(profile, TYPE_WALL_TIME) / (tick_ns * tick_ns), 1, 1e-6);
    profile_add_comment(profile, "waits=sampled");
    cr_expect_float_eq(variance_of_total(profile, TYPE_WALL_TIME) / (tick_ns * tick_ns), 1000, 1e-6);
    builder_free(builder);
}
