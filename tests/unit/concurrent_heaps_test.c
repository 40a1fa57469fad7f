/* Which processes' heaps a period has. Times and sizes are in made-up units. */
#include "profilers/heap/concurrent_heaps.h"

#include "profile/analysis/sampling_error.h"
#include "profile/labels.h"
#include "util/clock.h"

#include "support/expect.h"
#include "support/rows.h"

#define RUNS NEVER_NS
#define ROOM 60 /* for three that have ended */

/* Its pid is also the time at which it was born. */
struct life {
    uint32_t pid;
    uint64_t ended;
    uint64_t own;
    uint32_t parent;
    uint64_t inherited;
    uint64_t collected;
    bool parent_runs;
    bool oom_victim;
};

static void add_life(struct concurrent_heaps *moment, struct profile_builder *builder, const struct life *life)
{
    row_id row = row_with(builder, "keep", (struct row_spec){.pid = life->pid});
    const struct live_sample samples[] = {{row, 1, false, 1, life->own, (double)life->own},
                                          {row, 1, true, 1, life->inherited, (double)life->inherited}};
    struct process_heap heap = {
        .growth.image = {.pid = life->pid, .born_ns = life->pid},
        .parent = {.pid = life->parent, .born_ns = life->parent},
        .collected_ns = life->collected,
        .ended_ns = life->ended,
        .parent_runs = life->parent_runs,
        .oom_victim = life->oom_victim,
        .samples = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct live_sample)), samples, 2),
    };
    concurrent_heaps_add(moment, builder, &heap, ROOM);
}

/* The profile, its variances and the summary's table must agree on it. */
static uint64_t total_of_lives(const struct life *lives)
{
    struct profile_builder *builder =
        builder_new(&(struct recording_options){.allocations = true, .heap_every = 1, .heap_sizes = true});
    struct concurrent_heaps *moment = concurrent_heaps_new();
    struct stats stats;
    stats_init(&stats, 99, 0);
    for (; lives->pid; lives++)
        add_life(moment, builder, lives);
    concurrent_heaps_close(moment, builder, &stats);

    uint64_t total = total_of(builder_profile(builder), TYPE_LIVE_BYTES, "keep");
    uint64_t listed = 0;
    for (guint index = 0; index < stats.growths->len; index++)
        listed += g_array_index(stats.growths, struct growth, index).tracked_bytes;
    cr_expect_eq(listed, total);
    cr_expect_eq(total_of(builder_profile(builder), TYPE_LIVE_OBJECTS "-variance", "keep"), total);
    stats_clear(&stats);
    concurrent_heaps_free(moment);
    builder_free(builder);
    return total;
}

#define TOTAL(...) total_of_lives((const struct life[]){__VA_ARGS__, {0}})

TestSuite(concurrent_heaps, .timeout = TEST_TIMEOUT_SECONDS);

Test(concurrent_heaps, a_lone_process_that_has_ended_leaves_its_heap)
{
    cr_expect_eq(TOTAL({1, 9, .own = 40}), 40);
}

Test(concurrent_heaps, each_running_worker_has_what_it_inherited)
{
    cr_expect_eq(TOTAL({1, RUNS, .own = 40}, {2, RUNS, 5, 1, .inherited = 40}, {3, RUNS, 7, 1, .inherited = 40}), 132);
}

Test(concurrent_heaps, children_hold_nothing_once_their_parent_has_gone_on)
{
    cr_expect_eq(TOTAL({1, RUNS, .own = 40}, {2, 3, 30, 1, .inherited = 40}, {4, 5, 30, 1, .inherited = 40}), 40);
    cr_expect_eq(TOTAL({1, 9, 40, .collected = 8}, {2, 5, 30, 1, .inherited = 40}, {3, 4, 9, 2, .inherited = 70}), 40);
}

Test(concurrent_heaps, workers_that_shut_down_with_their_parent_leave_what_was_their_own)
{
    cr_expect_eq(TOTAL({1, 9, .own = 40}, {2, 7, 5, 1, .inherited = 40}, {3, 8, 7, 1, 40, .collected = 8}), 52);
}

Test(concurrent_heaps, a_small_parent_does_not_hide_its_workers)
{
    cr_expect_eq(TOTAL({1, 9, 1, .collected = 9}, {2, 7, 15, 1, .inherited = 1}, {3, 8, 14, 1, .inherited = 1}), 30);
}

Test(concurrent_heaps, a_daemon_takes_the_place_of_the_process_that_forked_it)
{
    cr_expect_eq(TOTAL({1, 3, .own = 40}, {2, 9, 5, 1, .inherited = 40}), 45);
}

Test(concurrent_heaps, of_programs_that_ran_in_turn_the_largest_counts)
{
    cr_expect_eq(TOTAL({1, 2, .own = 30}, {3, 4, .own = 50}, {5, 6, .own = 20}), 50);
}

Test(concurrent_heaps, a_server_that_was_restarted_counts_once)
{
    cr_expect_eq(TOTAL({1, 2, .own = 50}, {3, RUNS, .own = 20}), 20);
}

Test(concurrent_heaps, a_job_that_ran_beside_a_server_leaves_its_heap)
{
    cr_expect_eq(TOTAL({1, RUNS, .own = 50}, {2, 3, .own = 20}, {4, 5, .own = 20}), 70);
}

Test(concurrent_heaps, the_largest_program_outlasts_any_number_of_later_ones)
{
    cr_expect_eq(TOTAL({1, 2, .own = 50}, {3, 4, .own = 7}, {5, 6, .own = 8}, {7, 8, .own = 9}, {9, 10, .own = 6}), 50);
}

Test(concurrent_heaps, a_child_counts_the_same_however_it_ended_and_whenever_that_was_seen)
{
    for (int variant = 0; variant < 4; variant++) {
        struct life child = {2, 7, 5, 1, 40, .parent_runs = variant & 1, .oom_victim = variant & 2};
        cr_expect_eq(TOTAL({1, 9, .own = 40}, child), 45);
        cr_expect_eq(TOTAL({1, RUNS, .own = 40}, child), 40);
    }
}
