/* The errors that a profile states, and the measure of repeats that goes into those of allocations. */
#include "profile/analysis/sampling_error.h"

#include "profile/labels.h"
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

Test(sampling_error, allocations_have_the_variance_of_their_own_weights_and_repeats)
{
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    struct weights *weights = weights_new();
    row_id row = row_with(builder, "parse", (struct row_spec){.pid = 7});
    weights_add(weights, row, 100, 40);
    weights_add(weights, row, 900, 40);
    weights_enter(weights, builder, 2000, 51);

    double variance = 2 * 2 * (100.0 * 150 + 900.0 * 950);
    cr_expect_float_eq(variance_of_total(builder_profile(builder), TYPE_ALLOCATIONS), variance, 1);
    cr_expect_float_eq(variance_of_total(builder_profile(builder), TYPE_ALLOCATED_BYTES), variance * 40 * 40, 1);
    weights_free(weights);
    builder_free(builder);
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

/* Each window sees a tenth of its time, in a phase that is drawn from `phases`. Gives the same share. */
static double share_by_windows(int32_t phases)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    struct overdispersion *overdispersion = overdispersion_new();
    for (uint32_t window = 0; window < CYCLES; window++) {
        overdispersion_set_window(overdispersion, window, 0.1);
        uint64_t phase = (uint64_t)g_rand_int_range(random, 0, phases);
        for (uint32_t sample = 0; sample < PLACES; sample++)
            overdispersion_add(overdispersion, phase * 10 + random_below(random, 10), g_rand_int(random), WEIGHT);
    }
    double dispersion = overdispersion_take(overdispersion);
    overdispersion_free(overdispersion);
    return dispersion / (CYCLES * PLACES * WEIGHT);
}

Test(sampling_error, windows_count_as_single_samples_only_if_the_work_changes_between_them)
{
    cr_expect_lt(share_by_windows(1) * CYCLES, 0.1);
    cr_expect_float_eq(share_by_windows(3) * CYCLES, 1.2, 0.3);
}

Test(sampling_error, a_rows_error_reaches_its_share_of_what_was_skipped)
{
    struct profile_builder *builder = builder_new(&(struct recording_options){.allocations = true});
    struct profile *profile = builder_profile(builder);
    profile_add_comment(profile, "profiler=rbprof-bpf 0.1.0");
    row_id row = row_with(builder, "parse", (struct row_spec){.pid = 7});
    builder_add_value(builder, row, VALUE_ALLOCATIONS, 6000);
    builder_add_value(builder, row, VALUE_ALLOCATION_SAMPLES, 6);
    builder_add_value(builder, row, VALUE_ALLOCATION_VARIANCE, 9);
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
