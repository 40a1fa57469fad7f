/* A profile under a churn of processes and threads: bounded, with its totals, and with what matters still labelled. */
#include "profile/labels.h"

#include "support/expect.h"
#include "support/rows.h"

enum {
    SHORT_LIVES = 100 * 1000,
    SERVER = 1000 * 1000,
};

static struct profile_builder *builder;

static void close_ledger(void)
{
    builder_free(builder);
}

TestSuite(label_quota, .fini = close_ledger, .timeout = TEST_TIMEOUT_SECONDS);

static void open_ledger(bool split_by_process)
{
    builder =
        builder_new(&(struct recording_options){.rate_hz = SECOND_NS / 10, .cpu = true, .endless = split_by_process});
}

static void sample(uint32_t pid, uint32_t tid)
{
    g_autofree char *thread = g_strdup_printf("%u", tid);
    struct row_spec entry = {.pid = pid, .title = "job", .thread_id = thread, .thread_name = thread};
    builder_note_ruby(builder, pid, "3.4.8");
    builder_add_value(builder, row_with(builder, "work", entry), VALUE_CPU_SAMPLES, 1);
}

static uint64_t samples_with(const char *label)
{
    return total_of(builder_profile(builder), TYPE_CPU_SAMPLES, label);
}

Test(label_quota, short_processes_stop_adding_rows_and_comments_and_a_busy_one_that_comes_late_gets_its_pid)
{
    open_ledger(false);
    for (uint32_t pid = 1; pid <= SHORT_LIVES; pid++) {
        struct row_spec entry = {.pid = pid, .title = "job", .thread_name = "main"};
        builder_note_ruby(builder, pid, "3.4.8");
        builder_add_value(builder, row_with(builder, "work", entry), VALUE_CPU_SAMPLES, 1);
    }
    cr_expect_lt(profile_sample_count(builder_profile(builder)), 5000);
    cr_expect_leq(profile_comment_count(builder_profile(builder)), 4096);
    cr_expect_eq(samples_with("process name=job, thread name=main"), SHORT_LIVES);
    cr_expect_eq(builder_losses(builder).labels, SHORT_LIVES - samples_with("pid="));

    for (uint32_t count = 0; count < 5000; count++)
        sample(SERVER, SERVER);
    cr_expect_gt(samples_with("pid=1000000"), 4500);
}

Test(label_quota, short_threads_with_names_of_their_own_stop_adding_rows_and_keep_their_process)
{
    open_ledger(false);
    for (uint32_t tid = 1; tid <= SHORT_LIVES; tid++)
        sample(7, tid);
    cr_expect_lt(profile_sample_count(builder_profile(builder)), 18000);
    cr_expect_eq(profile_comment_count(builder_profile(builder)), 1);
    cr_expect_eq(samples_with("pid=7"), SHORT_LIVES);
}

Test(label_quota, each_period_has_its_own_places_and_a_profile_that_is_to_be_split_keeps_every_pid)
{
    for (uint32_t split = 0; split < 2; split++) {
        close_ledger();
        open_ledger(split);
        for (uint32_t pid = 1; pid <= 5000; pid++)
            sample(pid, pid);
        cr_expect_eq(samples_with("pid=") == 5000, split);
        profile_free(builder_take_profile(builder));
        sample(SERVER, SERVER);
        cr_expect_eq(samples_with("pid=1000000"), 1);
    }
}
