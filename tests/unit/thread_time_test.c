/* A thread's wall time, fed by a simulation of the clock that bpf/wall/scheduler.c keeps for a thread. */
#include "profilers/wall/thread_time.h"

#include "profile/labels.h"
#include "shared/control.h"
#include "util/clock.h"

#include "support/expect.h"
#include "support/rows.h"

#define MS MILLISECOND_NS
#define START_NS (1000 * SECOND_NS)
#define expect_wall(part, expected_ns) \
    cr_expect_eq(wall_in(part), expected_ns, "\"%s\" has %g ms", part, (double)wall_in(part) / MS)

static const struct thread_time_options OPTIONS = {
    .tick_ns = 10 * MS, .gvl_backfilled_ns = 2 * MS, .visit_ns = 250 * MS};

static struct simulation {
    struct profile_builder *builder;
    struct thread_time *thread_time;
    struct short_threads alike;
    GRand *random;
    struct thread_clock clock;
    uint64_t now_ns;
    bool backfilled;  /* the present wait */
    uint64_t request; /* the number of the present one, or 0 */
    uint64_t past_ns; /* in the profiles of earlier periods */
} thread;

/* `phase_before` is what the thread does until the hook first meets it. */
static void begin(enum thread_phase phase_before, bool timeline, uint32_t seed)
{
    thread = (struct simulation){
        .builder = builder_new(
            &(struct recording_options){(uint32_t)(SECOND_NS / OPTIONS.tick_ns), .wall = true, .timeline = timeline}),
        .random = g_rand_new_with_seed(TEST_SEED + seed),
        .clock.phase_before = (uint8_t)phase_before,
        .clock.phase = (uint8_t)(phase_before == PHASE_COUNT ? PHASE_PREEMPTED : phase_before),
        .now_ns = START_NS,
    };
    thread.thread_time = thread_time_new(thread.builder, &OPTIONS, START_NS);
}

static void finish(void)
{
    g_clear_pointer(&thread.thread_time, thread_time_free);
    g_clear_pointer(&thread.builder, builder_free);
    g_clear_pointer(&thread.random, g_rand_free);
}

TestSuite(thread_time, .fini = finish, .timeout = TEST_TIMEOUT_SECONDS);

static uint64_t wall_in(const char *part)
{
    return total_of(builder_profile(thread.builder), TYPE_WALL_TIME, part);
}

static bool one_in(uint32_t odds)
{
    return random_below(thread.random, odds) == 0;
}

static void pass(uint64_t length_ns)
{
    thread.now_ns += length_ns;
}

static void start_clock(void)
{
    if (!thread.clock.born_ns)
        thread.clock.born_ns = thread.clock.phase_start_ns = thread.now_ns;
}

static void change_phase(enum thread_phase next)
{
    struct thread_clock *clock = &thread.clock;
    start_clock();
    uint8_t ended = thread.backfilled ? PHASE_WATCHED : clock->phase;
    clock->skipped_waits += clock->phase == PHASE_SKIPPED && clock->switches > 0;
    clock->spent_ns[ended] += thread.now_ns - clock->phase_start_ns;
    clock->phase_start_ns = thread.now_ns;
    if (ended == PHASE_WATCHED)
        clock->woken_ns = thread.now_ns;
    clock->switches += next != PHASE_RUNNING;
    clock->phase = (uint8_t)next;
    thread.backfilled = false;
}

static void announce_wait(const char *site, enum thread_state state, uint32_t odds, const char *holder)
{
    row_id row = row_with(thread.builder, site, (struct row_spec){.state = state});
    thread_time_observe(thread.thread_time, &thread.clock, thread.clock.phase_start_ns);
    thread_time_waits(thread.thread_time,
                      &(struct wait_start){row, state, odds, thread.clock.switches, holder,
                                           thread.backfilled && state != STATE_WAITING_FOR_GVL, thread.request});
}

static void watch(const char *site, enum thread_state state, uint32_t odds, const char *holder)
{
    change_phase(PHASE_WATCHED);
    announce_wait(site, state, odds, holder);
}

static void backfill(const char *site, enum thread_state state)
{
    thread.backfilled = true;
    announce_wait(site, state, 1, NULL);
}

static void wake_after(uint64_t length_ns)
{
    pass(length_ns);
    change_phase(PHASE_RUNNING);
}

static void sample(const char *site)
{
    start_clock();
    row_id row = row_with(thread.builder, site, (struct row_spec){.state = STATE_HAD_CPU});
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_ran(thread.thread_time, row, builder_timed_row(thread.builder, row, thread.now_ns), 1, thread.now_ns);
}

static void sight(const char *holder, uint64_t weight_ns)
{
    thread_time_sighted(thread.thread_time, thread.clock.switches, holder, weight_ns);
}

static void settle(void)
{
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_flush(thread.thread_time, thread.now_ns);
    short_threads_flush(&thread.alike, thread.builder);
}

static void turn(void)
{
    settle();
    thread.past_ns += wall_in("");
    g_autoptr(Profile) earlier = builder_take_profile(thread.builder);
    thread_time_carry(thread.thread_time, earlier, true);
}

/* Up to `most_ns`, in which a period may end. */
static void pass_some(uint32_t most_ns)
{
    pass(random_below(thread.random, most_ns / 2));
    if (one_in(20)) {
        turn();
        cr_assert_eq(thread.past_ns, thread.now_ns - START_NS, "%g ms too much",
                     ((double)thread.past_ns - (double)(thread.now_ns - START_NS)) / MS);
    }
    pass(1 + random_below(thread.random, most_ns / 2));
}

/* A record that does not fit in the ring leaves its wait skipped, as a draw does. */
static void leave_at_random(void)
{
    static const enum thread_state STATES[] = {STATE_NETWORK, STATE_WAITING, STATE_WAITING_FOR_GVL};
    enum thread_state state = STATES[random_below(thread.random, G_N_ELEMENTS(STATES))];
    bool watched = one_in(3);
    if (watched)
        watch("watched", state, 1 + random_below(thread.random, 5), one_in(2) ? "first" : NULL);
    else
        change_phase(one_in(3) ? PHASE_PREEMPTED : PHASE_SKIPPED);
    uint64_t left_ns = thread.now_ns;
    pass_some(20 * MS);
    if (thread.clock.phase == PHASE_SKIPPED && one_in(3))
        backfill("backfilled", state);
    while (one_in(2))
        sight(one_in(2) ? "one" : "other", OPTIONS.tick_ns);
    pass_some(20 * MS);
    thread.backfilled &= !one_in(4); /* the kernel may hear of it too late */
    change_phase(PHASE_RUNNING);
    if (watched)
        thread.clock.delay_ns += random_below(thread.random, (uint32_t)(thread.now_ns - left_ns));
}

Test(thread_time, the_total_is_the_life_of_the_thread_whatever_it_does_and_whenever_a_period_ends)
{
    for (uint32_t seed = 0; seed < 100; seed++) {
        begin(seed % 2 ? PHASE_RUNNING : PHASE_SKIPPED, seed % 4 < 2, seed);
        if (seed % 2) {
            thread_time_ran(thread.thread_time, row_with(thread.builder, "work", (struct row_spec){0}), ROW_NONE, 0, 0);
        } else {
            announce_wait("old", STATE_SLEEPING, 1, NULL);
            pass_some(SECOND_NS);
            change_phase(PHASE_RUNNING);
        }
        for (int step = 0; step < 200; step++) {
            pass_some(5 * MS);
            if (one_in(3))
                sample("work");
            else
                leave_at_random();
        }
        turn();
        cr_expect_eq(thread.past_ns, thread.now_ns - START_NS, "seed %u", seed);
        finish();
    }
}

Test(thread_time, a_thread_that_never_wakes_has_all_of_every_period)
{
    begin(PHASE_SKIPPED, false, 0);
    announce_wait("old", STATE_SLEEPING, 1, NULL);
    for (int period = 0; period < 3; period++) {
        pass(SECOND_NS);
        settle();
        expect_wall("old state=sleeping", SECOND_NS);
        turn();
    }
}

Test(thread_time, a_new_thread_counts_from_its_birth)
{
    begin(PHASE_COUNT, false, 0);
    pass(SECOND_NS);
    start_clock();
    wake_after(2 * MS);
    pass(3 * MS);
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_reassign(thread.thread_time, &thread.alike, thread.now_ns);
    sample("work");
    expect_wall("work state=waiting for cpu", 2 * MS);
    expect_wall("", 5 * MS);
}

Test(thread_time, a_clock_that_arrives_late_changes_nothing)
{
    begin(PHASE_RUNNING, false, 0);
    sample("work");
    pass(MS);
    const struct thread_clock stale = thread.clock;
    watch("read", STATE_NETWORK, 1, NULL);
    pass(5 * MS);
    thread_time_observe(thread.thread_time, &stale, thread.now_ns);
    settle();
    expect_wall("read state=network", 5 * MS);
    expect_wall("", 6 * MS);
}

Test(thread_time, time_in_the_run_queue_is_waiting_for_cpu_under_the_stack_that_waited)
{
    begin(PHASE_RUNNING, false, 0);
    watch("read", STATE_NETWORK, 1, NULL);
    wake_after(30 * MS);
    thread.clock.delay_ns += 4 * MS;
    pass(2 * MS);
    change_phase(PHASE_PREEMPTED);
    wake_after(7 * MS);
    sample("work");
    expect_wall("read state=network", 26 * MS);
    expect_wall("read state=waiting for cpu", 4 * MS);
    expect_wall("work state=waiting for cpu", 7 * MS);
    expect_wall("work state=had cpu", 2 * MS);
}

Test(thread_time, an_backfilled_wait_has_its_own_length_and_no_share_of_the_skipped)
{
    begin(PHASE_RUNNING, false, 0);
    watch("short", STATE_NETWORK, 10, NULL);
    wake_after(MS);
    change_phase(PHASE_SKIPPED);
    wake_after(9 * MS);
    change_phase(PHASE_SKIPPED);
    pass(100 * MS);
    backfill("long", STATE_SLEEPING);
    wake_after(400 * MS);
    settle();
    expect_wall("long", 500 * MS);
    expect_wall("short", 10 * MS);
}

Test(thread_time, a_wait_that_is_backfilled_after_a_period_ends_is_not_counted_twice)
{
    begin(PHASE_RUNNING, false, 0);
    sample("work");
    change_phase(PHASE_SKIPPED);
    pass(200 * MS);
    turn();
    backfill("long", STATE_SLEEPING);
    wake_after(300 * MS);
    settle();
    cr_expect_eq(thread.past_ns, 200 * MS);
    expect_wall("long", 300 * MS);
}

struct site {
    const char *name;
    uint32_t frequency; /* of 100 waits */
    uint32_t mean_ns;
    uint32_t odds;
};

/* User space looks for long waits at each multiple of `visit_ns`. */
static uint64_t wait_at(const struct site *site)
{
    uint64_t length_ns = site->mean_ns / 2 + random_below(thread.random, site->mean_ns);
    uint64_t visit_ns = ((thread.now_ns + LONG_WAIT_NS) / OPTIONS.visit_ns + 1) * OPTIONS.visit_ns;
    if (one_in(site->odds)) {
        watch(site->name, STATE_NETWORK, site->odds, NULL);
    } else {
        change_phase(PHASE_SKIPPED);
        if (visit_ns < thread.now_ns + length_ns)
            backfill(site->name, STATE_NETWORK);
    }
    wake_after(length_ns);
    return length_ns;
}

static void expect_fair_shares(const struct site sites[3], uint32_t waits)
{
    uint64_t true_ns[3] = {0};
    begin(PHASE_RUNNING, false, 0);
    for (uint32_t count = 0; count < waits; count++) {
        size_t index = 0;
        for (uint32_t draw = random_below(thread.random, 100); index < 2 && draw >= sites[index].frequency; index++)
            draw -= sites[index].frequency;
        true_ns[index] += wait_at(&sites[index]);
    }
    settle();
    expect_wall("", thread.now_ns - START_NS);
    for (size_t index = 0; index < G_N_ELEMENTS(true_ns); index++) {
        double ratio = (double)wall_in(sites[index].name) / (double)true_ns[index];
        cr_expect_float_eq(ratio, 1, 0.05, "%s has %g of its time", sites[index].name, ratio);
    }
}

Test(thread_time, sites_with_waits_of_different_lengths_get_fair_shares_at_the_same_odds)
{
    expect_fair_shares((struct site[]){{"brief", 80, 100000, 10}, {"middling", 15, MS, 10}, {"long", 5, 5 * MS, 10}},
                       600000);
}

Test(thread_time, sites_get_fair_shares_at_different_odds)
{
    expect_fair_shares((struct site[]){{"brief", 90, 100000, 50}, {"middling", 9, MS, 5}, {"long", 1, 10 * MS, 1}},
                       600000);
}

Test(thread_time, sites_get_fair_shares_when_some_of_their_waits_are_backfilled)
{
    expect_fair_shares(
        (struct site[]){{"brief", 90, 5 * MS, 8}, {"middling", 8, 100 * MS, 8}, {"long", 2, 400 * MS, 8}}, 300000);
}

Test(thread_time, sightings_split_the_end_off_a_wait_and_share_it_among_the_holders)
{
    begin(PHASE_RUNNING, true, 0);
    watch("read", STATE_NETWORK, 1, NULL);
    sight("hog", 10 * MS);
    sight("other", 10 * MS);
    sight("hog", 20 * MS);
    thread_time_sighted(thread.thread_time, thread.clock.switches + 1, "of another wait", 10 * MS);
    wake_after(100 * MS);
    settle();
    expect_wall("read state=network, end_timestamp_ns=1000060000000", 60 * MS);
    expect_wall("read state=waiting for gvl, gvl holder=hog, end_timestamp_ns=1000090000000", 30 * MS);
    expect_wall("read state=waiting for gvl, gvl holder=other, end_timestamp_ns=1000100000000", 10 * MS);
}

Test(thread_time, a_wait_for_the_gvl_without_sightings_names_the_holder_at_its_start)
{
    begin(PHASE_RUNNING, false, 0);
    watch("work", STATE_WAITING_FOR_GVL, 1, "hog");
    uint32_t number;
    cr_expect(thread_time_waits_for_gvl(thread.thread_time, &number) && number == thread.clock.switches);
    wake_after(3 * MS);
    settle();
    cr_expect_not(thread_time_waits_for_gvl(thread.thread_time, &number));
    expect_wall("work state=waiting for gvl, gvl holder=hog", 3 * MS);
}

Test(thread_time, waits_for_the_gvl_that_are_shorter_than_a_tick_add_up)
{
    begin(PHASE_RUNNING, false, 0);
    for (int count = 0; count < 100; count++) {
        watch("pop", STATE_WAITING, 1, NULL);
        if (count % 10 == 0)
            sight("hog", OPTIONS.tick_ns);
        wake_after(2 * MS);
    }
    settle();
    expect_wall("pop state=waiting for gvl, gvl holder=hog", 100 * MS);
    expect_wall("", 200 * MS);
}

static void wait_for_reuse(void)
{
    change_phase(PHASE_WATCHED);
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_reassign(thread.thread_time, &thread.alike, thread.now_ns);
    thread_time_waits(thread.thread_time,
                      &(struct wait_start){ROW_NONE, STATE_WAITING, 1, thread.clock.switches, NULL, false, 0});
}

Test(thread_time, a_change_of_hands_leaves_each_ruby_thread_its_own_time_and_drops_the_time_between)
{
    begin(PHASE_RUNNING, false, 0);
    sample("first");
    pass(4 * MS);
    wait_for_reuse();
    wake_after(SECOND_NS);
    pass(3 * MS);
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_reassign(thread.thread_time, &thread.alike, thread.now_ns);
    sample("second");
    settle();
    expect_wall("first", 4 * MS);
    expect_wall("second", 3 * MS);
    expect_wall("", 7 * MS);
}

Test(thread_time, skipped_time_between_two_ruby_threads_goes_to_neither)
{
    begin(PHASE_RUNNING, false, 0);
    sample("first");
    wait_for_reuse();
    wake_after(MS);
    change_phase(PHASE_SKIPPED);
    wake_after(40 * MS);
    pass(3 * MS);
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_reassign(thread.thread_time, &thread.alike, thread.now_ns);
    sample("second");
    settle();
    expect_wall("", 3 * MS);
}

static void start_next_thread(void)
{
    thread_time_free(thread.thread_time);
    thread.thread_time = thread_time_new(thread.builder, &OPTIONS, START_NS);
    thread.clock = (struct thread_clock){.phase_before = PHASE_COUNT, .phase = PHASE_RUNNING};
    start_clock();
}

Test(thread_time, short_threads_share_the_time_that_none_of_their_own_samples_and_waits_stands_for)
{
    const uint64_t threads = 4000;
    begin(PHASE_COUNT, false, 0);
    for (uint64_t count = 0; count < threads; count++) {
        start_next_thread();
        watch("first", STATE_NETWORK, 1, NULL);
        wake_after(MS);
        pass(2 * MS);
        if (one_in(5))
            sample("compute");
        wait_at(&(struct site){"brief", .mean_ns = 2 * MS, .odds = 4});
        wait_at(&(struct site){"long", .mean_ns = 20 * MS, .odds = 4});
        thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
        thread_time_end(thread.thread_time, &thread.alike, thread.now_ns);
    }
    short_threads_flush(&thread.alike, thread.builder);

    expect_wall("", thread.now_ns - START_NS);
    const struct site truths[] = {
        {"first", 0, MS, 0}, {"compute", 0, 2 * MS, 0}, {"brief", 0, 2 * MS, 0}, {"long", 0, 20 * MS, 0}};
    for (size_t index = 0; index < G_N_ELEMENTS(truths); index++) {
        double ratio = (double)wall_in(truths[index].name) / (double)(threads * truths[index].mean_ns);
        cr_expect_float_eq(ratio, 1, 0.15, "%s has %g of its time", truths[index].name, ratio);
    }
}

static uint64_t waits_in(const char *part)
{
    return total_of(builder_profile(thread.builder), TYPE_WAIT_COUNT, part);
}

static void wait_at_odds(const char *site, enum thread_state state, uint32_t odds, uint64_t length_ns)
{
    if (one_in(odds))
        watch(site, state, odds, NULL);
    else
        change_phase(PHASE_SKIPPED);
    wake_after(length_ns);
}

Test(thread_time, a_wait_is_counted_in_its_first_period_alone)
{
    begin(PHASE_SKIPPED, true, 0);
    announce_wait("old", STATE_SLEEPING, 1, NULL);
    for (uint64_t period = 0; period < 3; period++) {
        pass(SECOND_NS);
        settle();
        cr_expect_eq(waits_in("old"), period == 0);
        turn();
    }
    wake_after(MS);
    settle();
    cr_expect_eq(waits_in(""), 0);
}

Test(thread_time, a_backfilled_wait_is_not_counted_again_among_the_skipped)
{
    begin(PHASE_RUNNING, false, 0);
    watch("query", STATE_NETWORK, 2, NULL);
    wake_after(MS);
    change_phase(PHASE_SKIPPED);
    wake_after(MS);
    change_phase(PHASE_SKIPPED);
    pass(100 * MS);
    backfill("download", STATE_NETWORK);
    wake_after(SECOND_NS);
    settle();
    cr_expect_eq(waits_in("query"), 2);
    cr_expect_eq(waits_in("download"), 1);
}

Test(thread_time, skipped_waits_are_counted_by_their_odds_and_those_for_the_gvl_not_at_all)
{
    begin(PHASE_RUNNING, false, 0);
    for (int round = 0; round < 20000; round++) {
        wait_at_odds("query", STATE_NETWORK, 10, MS / 10);
        wait_at_odds("query", STATE_WAITING_FOR_GVL, 20, 3 * MS);
        if (round % 10 == 0)
            wait_at_odds("download", STATE_NETWORK, 2, 20 * MS);
    }
    settle();
    cr_expect_float_eq((double)waits_in("query state=network"), 20000, 1200);
    cr_expect_float_eq((double)waits_in("download"), 2000, 250);
    cr_expect_eq(waits_in("state=waiting for gvl"), 0);
}

/* A request of `waits` waits of 5 ms, the first of which is drawn at `odds`. */
static void serve(const char *site, uint32_t waits, uint32_t odds)
{
    thread.request++;
    struct request_span span = {.first_ns = thread.now_ns, .skipped_before_ns = thread.clock.spent_ns[PHASE_SKIPPED]};
    for (uint32_t index = 0; index < waits; index++) {
        if (index == 0)
            watch(site, STATE_NETWORK, odds, NULL);
        else
            change_phase(PHASE_SKIPPED);
        wake_after(5 * MS);
    }
    span.last_ns = thread.now_ns;
    thread_time_observe(thread.thread_time, &thread.clock, thread.now_ns);
    thread_time_ends_request(thread.thread_time, thread.request, &span);
}

Test(thread_time, skipped_waits_stay_among_requests_of_their_duration)
{
    begin(PHASE_RUNNING, false, 0);
    serve("fast", 2, 50);
    serve("long", 40, 1);
    serve("fast", 2, 50);
    serve("slowest", 400, 2);
    thread_time_flush(thread.thread_time, thread.now_ns);

    expect_wall("fast", 20 * MS);
    expect_wall("slowest", 2000 * MS);
    expect_wall("long", 200 * MS);
}
