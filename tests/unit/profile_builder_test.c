/* From rows to a profile, and from profiles to the totals of a summary. */
#include "profile/analysis/findings/digest.h"
#include "profile/labels.h"

#include "support/expect.h"
#include "support/rows.h"

#define expect_row(row, expected) expect_text(row_text(builder_profile(builder), row), expected)

static const struct gc_labels MAJOR = {"GC.start()", "major", "requested (FORCE)"};

static struct profile_builder *builder;

static void open_ledger(bool cpu, bool wall, bool timeline)
{
    builder = builder_new(
        &(struct recording_options){.rate_hz = SECOND_NS / 10, .cpu = cpu, .wall = wall, .timeline = timeline});
}

static void close_ledger(void)
{
    builder_free(builder);
}

TestSuite(builder, .fini = close_ledger, .timeout = TEST_TIMEOUT_SECONDS);
TestSuite(digest, .fini = close_ledger, .timeout = TEST_TIMEOUT_SECONDS);

static row_id work_row(void)
{
    return row_with(builder, "work;main", (struct row_spec){.pid = 7});
}

static row_id gc_row(void)
{
    return row_with(builder, "Garbage Collection;work;main", (struct row_spec){.pid = 7, .gc = &MAJOR});
}

Test(builder, a_row_has_only_the_labels_that_are_known)
{
    open_ledger(true, true, false);
    struct row_spec entry = {7, "puma", "c0ffee", "8", "worker", .state = STATE_NETWORK};
    expect_row(row_with(builder, "read", entry),
               "read pid=7, process name=puma, container id=c0ffee, thread id=8, thread name=worker, state=network");
    expect_row(row_with(builder, "read", (struct row_spec){.title = ""}), "read state=had cpu");
}

Test(builder, a_thread_has_its_own_labels_however_alike_or_long_they_are_and_in_each_profile)
{
    open_ledger(true, false, false);
    g_autofree char *name = g_strnfill(2000, 'n');
    g_autofree char *long_row = g_strdup_printf("read pid=7, thread name=%s, state=had cpu", name);
    for (int turn = 0; turn < 4; turn++) {
        expect_row(row_with(builder, "read", (struct row_spec){7, .title = "a"}),
                   "read pid=7, process name=a, state=had cpu");
        expect_row(row_with(builder, "read", (struct row_spec){8, .title = "a"}),
                   "read pid=8, process name=a, state=had cpu");
        expect_row(row_with(builder, "read", (struct row_spec){7, .thread_name = "a"}),
                   "read pid=7, thread name=a, state=had cpu");
        expect_row(row_with(builder, "read", (struct row_spec){7, .thread_name = name}), long_row);
        if (turn == 1)
            profile_free(builder_take_profile(builder));
    }
}

Test(builder, what_is_not_collected_or_has_no_row_is_dropped)
{
    open_ledger(false, true, false);
    builder_add_value(builder, work_row(), VALUE_CPU_TIME, 1);
    builder_add_value(builder, work_row(), VALUE_WALL_TIME, 2);
    builder_add_value(builder, ROW_NONE, VALUE_WALL_TIME, 4);
    cr_expect_eq(profile_types(builder_profile(builder))->len, 2);
    cr_expect_eq(total_of(builder_profile(builder), TYPE_WALL_TIME, ""), 2);
    cr_expect_eq(builder_row_with_state(builder, ROW_NONE, STATE_DISK, NULL), ROW_NONE);
    cr_expect_eq(builder_row_with_gc_type(builder, ROW_NONE, "minor"), ROW_NONE);
    cr_expect_eq(builder_copy_row(builder, builder_profile(builder), ROW_NONE), ROW_NONE);
}

Test(builder, restating_replaces_the_state_and_the_holder)
{
    open_ledger(true, true, false);
    row_id waiting = builder_row_with_state(builder, work_row(), STATE_WAITING_FOR_GVL, "hog");
    expect_row(waiting, "work;main pid=7, state=waiting for gvl, gvl holder=hog");
    cr_expect_eq(builder_row_with_state(builder, waiting, STATE_HAD_CPU, NULL), work_row());
}

Test(builder, restating_leaves_the_collector_and_retyping_does_not)
{
    open_ledger(true, true, false);
    expect_row(builder_row_with_state(builder, gc_row(), STATE_WAITING_FOR_CPU, NULL),
               "work;main pid=7, state=waiting for cpu");
    expect_row(builder_row_with_gc_type(builder, gc_row(), "major (ongoing, marking)"),
               "Garbage Collection;work;main pid=7, state=had cpu, event=gc, gc cause=GC.start(), "
               "gc reason=requested (FORCE), gc type=major (ongoing, marking)");
}

Test(builder, a_sample_has_no_time_without_a_timeline)
{
    open_ledger(true, true, false);
    cr_expect_eq(builder_timed_row(builder, work_row(), 5), work_row());
    cr_expect_eq(builder_losses(builder).timestamps, 0);
}

Test(builder, the_timeline_follows_a_change_of_the_system_clock)
{
    open_ledger(true, true, true);
    builder_set_clock(builder, 1000);
    expect_row(builder_timed_row(builder, work_row(), 5), "work;main pid=7, state=had cpu, end_timestamp_ns=1005");
    builder_set_clock(builder, -2);
    expect_row(builder_timed_row(builder, work_row(), 6), "work;main pid=7, state=had cpu, end_timestamp_ns=4");
}

Test(builder, a_full_timeline_loses_times_but_no_values_until_the_next_period)
{
    enum {
        SAMPLES = 260 * 1000
    };
    open_ledger(false, true, true);
    row_id row = work_row();
    for (uint64_t time_ns = 1; time_ns <= SAMPLES; time_ns++)
        builder_add_value(builder, builder_timed_row(builder, row, time_ns), VALUE_WALL_TIME, 1);
    g_autoptr(Profile) full = builder_take_profile(builder);
    cr_expect_gt(builder_losses(builder).timestamps, 0);
    cr_expect_eq(profile_sample_count(full) - 1 + builder_losses(builder).timestamps, SAMPLES);
    cr_expect_eq(total_of(full, TYPE_WALL_TIME, ""), SAMPLES);
    expect_row(builder_timed_row(builder, work_row(), 5), "work;main pid=7, state=had cpu, end_timestamp_ns=5");
}

Test(builder, a_row_is_carried_to_the_next_period_without_its_values)
{
    open_ledger(true, true, false);
    work_row();
    row_id row = gc_row();
    builder_add_value(builder, row, VALUE_WALL_TIME, 9);
    g_autoptr(Profile) earlier = builder_take_profile(builder);
    row_with(builder, "other", (struct row_spec){.title = "takes the first numbers"});
    row = builder_copy_row(builder, earlier, row);
    cr_expect_eq(row, gc_row());
    cr_expect_eq(total_of(earlier, TYPE_WALL_TIME, ""), 9);
    cr_expect_eq(total_of(builder_profile(builder), TYPE_WALL_TIME, ""), 0);
}

Test(builder, a_frame_that_outlives_a_period_keeps_its_name)
{
    static struct backtrace backtrace = {.count = 1};
    char name[] = "lasting";
    struct ruby_frame frame = {.name = name, .file = name};
    backtrace.entries[0] = (struct backtrace_entry){&frame, &frame};
    open_ledger(true, true, false);
    builder_add_row(builder, &(struct row_spec){.backtrace = &backtrace});
    profile_free(builder_take_profile(builder));
    work_row();
    expect_row(builder_add_row(builder, &(struct row_spec){.backtrace = &backtrace}), "lasting state=had cpu");
}

static void credit_wait(uint32_t pid, enum thread_state state, uint64_t length_ns)
{
    row_id row = row_with(builder, "wait", (struct row_spec){.pid = pid, .state = state});
    builder_add_value(builder, row, VALUE_WALL_TIME, length_ns);
}

static void digest_period(struct digest *digest)
{
    g_autoptr(Profile) profile = builder_take_profile(builder);
    digest_add_labels(digest, profile);
    digest_add_stacks(digest, profile, 0);
}

Test(digest, states_and_the_gvl_waits_of_each_process_add_up_over_periods)
{
    g_autoptr(Digest) digest = digest_new();
    open_ledger(true, true, false);
    for (int period = 0; period < 2; period++) {
        credit_wait(7, STATE_WAITING_FOR_GVL, 1);
        credit_wait(8, STATE_WAITING_FOR_GVL, 10);
        credit_wait(9, STATE_NETWORK, 100);
        digest_period(digest);
    }
    g_autoptr(GArray) states = digest_states(digest);
    cr_assert_eq(states->len, 2);
    cr_expect_str_eq(g_array_index(states, struct state_total, 0).name, "network");
    cr_expect_eq(g_array_index(states, struct state_total, 0).wall.value, 200);
    cr_expect_eq(g_array_index(states, struct state_total, 1).wall.value, 22);
    g_autoptr(GArray) waits = digest_gvl_waits(digest);
    const struct pid_total expected[] = {{8, 20}, {7, 2}};
    cr_assert_eq(waits->len, G_N_ELEMENTS(expected));
    cr_expect_arr_eq(waits->data, expected, sizeof(expected));
}

Test(digest, methods_are_ranked_over_periods_and_outlive_their_profiles)
{
    g_autoptr(Digest) digest = digest_new();
    open_ledger(true, true, false);
    builder_add_value(builder, gc_row(), VALUE_CPU_TIME, 3);
    digest_period(digest);
    builder_add_value(builder, work_row(), VALUE_CPU_TIME, 5);
    credit_wait(7, STATE_DISK, 100);
    digest_period(digest);
    g_autoptr(GArray) methods = digest_methods(digest);
    cr_assert_eq(methods->len, 3);
    const struct ranked_method *first = &g_array_index(methods, struct ranked_method, 0);
    cr_expect_str_eq(first->name, "work");
    cr_expect(first->self.value == 5 && first->total.value == 8);
}

Test(digest, gc_time_comes_from_the_timeline_if_there_is_one_and_else_from_the_samples)
{
    for (int timeline = 0; timeline < 2; timeline++) {
        g_autoptr(Digest) digest = digest_new();
        close_ledger();
        open_ledger(true, false, timeline);
        builder_add_value(builder, work_row(), VALUE_CPU_TIME, 100);
        builder_add_value(builder, gc_row(), VALUE_CPU_TIME, 10);
        builder_add_value(builder, gc_row(), VALUE_TIMELINE, 12);
        digest_period(digest);
        cr_expect_eq(digest_gc_ns(digest), timeline ? 12 : 10);
    }
}
