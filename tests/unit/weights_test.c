/* From the kernel's samples of allocations to rows: their weights, and the keys that name their stacks. */
#include "profilers/alloc/weights.h"

#include "profile/labels.h"
#include "sample/stack_table.h"
#include "shared/heap.h"

#include "support/expect.h"
#include "support/rows.h"

enum {
    SLOT = 40
};

static struct profile_builder *builder;
static struct weights *weights;
static struct window_spread *windows;
static struct stack_table *origins;

static void open_all(void)
{
    builder = builder_new(&(struct recording_options){.allocations = true});
    weights = weights_new();
    windows = window_spread_new();
    origins = stack_table_new();
}

static void close_all(void)
{
    stack_table_free(origins);
    window_spread_free(windows);
    weights_free(weights);
    builder_free(builder);
}

TestSuite(weights, .init = open_all, .fini = close_all, .timeout = TEST_TIMEOUT_SECONDS);
TestSuite(origins, .init = open_all, .fini = close_all, .timeout = TEST_TIMEOUT_SECONDS);

static row_id row_of(const char *stack)
{
    return row_with(builder, stack, (struct row_spec){.pid = 7});
}

static uint64_t allocations_in(const char *part)
{
    return total_of(builder_profile(builder), TYPE_ALLOCATIONS, part);
}

Test(weights, one_factor_brings_the_total_to_the_vms_count)
{
    weights_add(weights, row_of("parse"), 100, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add(weights, row_of("parse"), 200, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add(weights, row_of("render"), 100, MOST_ALLOCATIONS_A_SAMPLE, 4 * SLOT);
    struct weights_entered entered = weights_enter(weights, builder, 440, windows, 0);

    cr_expect_eq(allocations_in("parse"), 330);
    cr_expect_eq(allocations_in("render"), 110);
    cr_expect_eq(total_of(builder_profile(builder), TYPE_ALLOCATION_SAMPLES, "parse"), 2);
    cr_expect_eq(total_of(builder_profile(builder), "alloc-size", "render"), (uint64_t)110 * 4 * SLOT);
    cr_expect(entered.raw == 400 && entered.allocations == 440 && entered.bytes == (uint64_t)770 * SLOT);
}

Test(weights, rounding_loses_nothing)
{
    for (uint32_t index = 0; index < 1000; index++) {
        g_autofree char *stack = g_strdup_printf("method%u", index);
        weights_add(weights, row_of(stack), 1, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    }
    weights_enter(weights, builder, 1333, windows, 0);
    cr_expect_eq(allocations_in(""), 1333);
}

Test(weights, a_sample_stands_for_no_more_than_the_limit_and_others_do_not_get_its_excess)
{
    weights_add(weights, row_of("burst"), 5 * MOST_ALLOCATIONS_A_SAMPLE, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add(weights, row_of("steady"), 1000, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add(weights, row_of("governed"), 50000, 100000, SLOT);
    weights_enter(weights, builder, 5 * MOST_ALLOCATIONS_A_SAMPLE + 51000, windows, 0);
    cr_expect_eq(allocations_in("governed"), 50000);
    cr_expect_eq(allocations_in("burst"), MOST_ALLOCATIONS_A_SAMPLE);
    cr_expect_eq(allocations_in("steady"), 1000);
}

Test(weights, a_correction_does_not_take_a_sample_over_the_limit)
{
    weights_add(weights, row_of("work"), 9000, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    cr_expect_eq(weights_enter(weights, builder, 15000, windows, 0).allocations, MOST_ALLOCATIONS_A_SAMPLE);
}

Test(weights, a_burst_that_no_sample_saw_is_not_blamed_on_those_that_were_taken)
{
    weights_add(weights, row_of("work"), 100, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_enter(weights, builder, 1000000, windows, 0);
    cr_expect_eq(allocations_in("work"), (uint64_t)(100 * LARGEST_CORRECTION));
}

Test(weights, lost_samples_keep_their_share_however_large)
{
    weights_add(weights, row_of("work"), 1000, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add_lost(weights, row_of("Lost Samples"), 99000);
    weights_enter(weights, builder, 110000, windows, 0);
    cr_expect_eq(allocations_in("work"), 1100);
    cr_expect_eq(allocations_in("Lost Samples"), 108900);
}

Test(weights, weight_that_a_loop_withheld_is_not_blamed_on_other_stacks)
{
    weights_add(weights, row_of("work"), 1000, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_add_withheld(weights, 500);
    cr_expect_eq(weights_enter(weights, builder, 1500, windows, 0).allocations, 1000);
}

Test(weights, exact_counts_are_entered_as_they_are_and_only_once)
{
    weights_add(weights, row_of("work"), 1, MOST_ALLOCATIONS_A_SAMPLE, SLOT);
    weights_enter(weights, builder, UINT64_MAX, windows, 0);
    cr_expect_eq(weights_enter(weights, builder, 500, windows, 0).allocations, 0);
    cr_expect_eq(allocations_in("work"), 1);
}

Test(origins, a_key_is_forgotten_after_a_whole_generation_without_use)
{
    row_id row = row_of("work");
    stack_table_add(origins, 1, row);
    stack_table_add(origins, 2, row);
    stack_table_age(origins);
    cr_expect_eq(stack_table_use(origins, 1), row);
    stack_table_age(origins);
    cr_expect_eq(stack_table_use(origins, 1), row);
    cr_expect_eq(stack_table_use(origins, 2), ROW_NONE);
}

Test(origins, only_the_stacks_that_keys_still_need_are_carried_into_the_next_profile)
{
    stack_table_add(origins, 1, row_of("dead;main"));
    stack_table_age(origins);
    stack_table_add(origins, 2, builder_row_with_class(builder, row_of("live;main"), "Cart", "T_OBJECT"));
    stack_table_age(origins);
    struct profile *earlier = builder_take_profile(builder);
    stack_table_carry(origins, builder, earlier);
    profile_free(earlier);

    cr_expect_eq(profile_sample_count(builder_profile(builder)), 1);
    g_autofree char *text = row_text(builder_profile(builder), stack_table_use(origins, 2));
    cr_expect(g_str_has_prefix(text, "live;main ") && strstr(text, "allocation class=Cart"), "%s", text);
}

Test(origins, keys_that_survive_a_generation_do_not_crowd_the_next)
{
    uint64_t key = 1;
    while (!stack_table_is_crowded(origins) && key < 1000000)
        stack_table_add(origins, key++, 0);
    cr_expect(stack_table_is_crowded(origins));
    stack_table_age(origins);
    cr_expect_not(stack_table_is_crowded(origins));
}
