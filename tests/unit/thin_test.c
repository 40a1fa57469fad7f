/* Fitting a profile to limits. */
#include "export/backends/thin.h"
#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"
#include "profile/comments.h"
#include "profile/labels.h"

#include "support/expect.h"
#include "support/profiles.h"

TestSuite(thin, .timeout = TEST_TIMEOUT_SECONDS);

/* It checks the limits, and the totals. */
static struct profile *fitted(struct profile *profile, struct fitting fitting)
{
    g_autoptr(GBytes) packed = thin_to_fit(profile, &fitting);
    g_autoptr(GBytes) encoded = decompress(packed, PPROF_MAX_BYTES, NULL);
    struct profile *result = pprof_decode(encoded, NULL);
    cr_assert(result);
    cr_expect(!fitting.max_packed_bytes || g_bytes_get_size(packed) <= fitting.max_packed_bytes);
    cr_expect(!fitting.max_encoded_bytes || g_bytes_get_size(encoded) <= fitting.max_encoded_bytes);
    cr_expect(!fitting.max_samples || profile_sample_count(result) <= fitting.max_samples);
    cr_expect(!fitting.max_depth || deepest_stack(result) <= fitting.max_depth);
    for (uint32_t type = 0; type < profile_types(profile)->len; type++)
        cr_expect_eq(profile_total(result, type), profile_total(profile, type));
    return result;
}

Test(thin, a_profile_within_the_limits_is_left_as_it_is)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = random_profile(random, 100, 10);
    g_autoptr(GBytes) plain = pprof_encode_plain(profile);
    g_autoptr(GBytes) expected = compress_gzip(plain);
    g_autoptr(GBytes) packed = thin_to_fit(profile, &(struct fitting){.max_depth = deepest_stack(profile),
                                                                      .max_samples = profile_sample_count(profile),
                                                                      .max_encoded_bytes = g_bytes_get_size(plain),
                                                                      .max_packed_bytes = g_bytes_get_size(expected)});
    cr_expect(g_bytes_equal(packed, expected));
}

Test(thin, any_mix_of_limits_is_kept_and_so_is_the_total_of_each_type_and_fixed_label)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (int round = 0; round < 60; round++) {
        g_autoptr(Profile) profile =
            random_profile(random, 1 + random_below(random, 400), 1 + random_below(random, 30));
        struct fitting fitting = {
            .max_depth = g_rand_boolean(random) ? 2 + random_below(random, 20) : 0,
            .max_samples = g_rand_boolean(random) ? 2 + random_below(random, 200) : 0,
            .max_encoded_bytes = g_rand_boolean(random) ? 600 + random_below(random, 20000) : 0,
            .max_packed_bytes = g_rand_boolean(random) ? 600 + random_below(random, 8000) : 0,
            .fixed_label = LABEL_STATE,
        };
        g_autoptr(Profile) result = fitted(profile, fitting);
        cr_expect_eq(total_where(result, TYPE_WALL_TIME, LABEL_STATE, STATE_TEXT_SLEEPING),
                     total_where(profile, TYPE_WALL_TIME, LABEL_STATE, STATE_TEXT_SLEEPING), "round %d", round);
    }
}

Test(thin, light_callees_go_first_and_their_caller_keeps_its_share)
{
    g_autoptr(Profile) profile = empty_profile();
    for (int number = 0; number < 100; number++) {
        g_autofree char *stack = g_strdup_printf("light_%d|caller|main", number);
        add_described(profile, stack, "", 1);
    }
    add_described(profile, "heavy|main", "", 50);
    g_autoptr(Profile) result = fitted(profile, (struct fitting){.max_samples = 10});
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "heavy"), 50);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "caller"), 100);
    int64_t cut = total_where(result, TYPE_CPU_TIME, NULL, FRAME_TRUNCATED);
    cr_expect_gt(cut, 90);
    expect_text(g_strdup_printf("%d", (int)cut), comment_of(result, COMMENT_THINNED));
}

Test(thin, a_few_long_names_do_not_cost_a_heavier_stack_its_frames)
{
    g_autoptr(Profile) profile = empty_profile();
    for (int number = 0; number < 5000; number++) {
        g_autofree char *name = g_strdup_printf("%0*d", number >= 200 && number < 230 ? 100000 : 1, number);
        add_described(profile, name, "", 5000 - number);
    }
    g_autoptr(Profile) result = fitted(profile, (struct fitting){.max_encoded_bytes = 2500000});
    cr_expect_geq(profile_sample_count(result), 200);
}

Test(thin, timestamps_go_before_any_frame)
{
    g_autoptr(Profile) profile = empty_profile();
    for (int number = 0; number < 100; number++) {
        g_autofree char *labels = g_strdup_printf(LABEL_END_TIMESTAMP "#%d", number + 1);
        add_described(profile, number ? "common|main" : "rare|main", labels, 1);
    }
    g_autoptr(Profile) result = fitted(profile, (struct fitting){.max_samples = 2});
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "rare"), 1);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, LABEL_END_TIMESTAMP, NULL), 0);
}

Test(thin, a_deep_stack_keeps_its_root_and_its_leaf)
{
    g_autoptr(Profile) profile = empty_profile();
    add_described(profile, "leaf|a|b|middle|c|d|root", "", 7);
    g_autoptr(Profile) result = fitted(profile, (struct fitting){.max_depth = 5});
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "leaf"), 7);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "root"), 7);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, FRAME_TRUNCATED), 7);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, "middle"), 0);
}

Test(thin, a_limit_that_nothing_can_meet_leaves_one_placeholder_with_the_totals)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = random_profile(random, 100, 10);
    g_autoptr(GBytes) packed = thin_to_fit(profile, &(struct fitting){.max_packed_bytes = 1});
    g_autoptr(Profile) result = pprof_decode(packed, NULL);
    cr_expect_eq(profile_sample_count(result), 1);
    cr_expect_eq(total_where(result, TYPE_CPU_TIME, NULL, FRAME_TRUNCATED), type_total(profile, TYPE_CPU_TIME));
}
