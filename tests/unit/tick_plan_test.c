/* The CPU clocks' periods, on a simulated timer that is restarted late, as the kernel's is. */
#include "loader/tick_plan.h"
#include "util/clock.h"

#include "support/expect.h"

#include <math.h>

enum {
    JOBS = 4,
    RECORDINGS = 20,
};

TestSuite(tick_plan, .timeout = TEST_TIMEOUT_SECONDS);

/* The times of the ticks, in seconds. Each restart is up to `latest_ns` late. */
static GArray *simulate(GRand *random, uint32_t rate_hz, double seconds, uint64_t latest_ns)
{
    GArray *ticks = g_array_new(FALSE, FALSE, sizeof(double));
    struct tick_plan plan = {.tick_ns = SECOND_NS / rate_hz, .cpus = 2};
    struct tick_timer timer = {.period_ns = plan.tick_ns};
    for (uint64_t now_ns = 0; seconds_in(now_ns) < seconds;) {
        tick_plan_next_window(&plan, random);
        tick_timer_plan(&timer, &plan, now_ns);
        timer.start_ns = now_ns;
        now_ns += plan.window_ns + (uint64_t)(g_rand_double(random) * (double)latest_ns);
        for (uint64_t at_ns = timer.start_ns + timer.period_ns; at_ns <= now_ns; at_ns += timer.period_ns)
            g_array_append_vals(ticks, &(double){seconds_in(at_ns)}, 1);
    }
    return ticks;
}

/* The root mean square of the relative errors of equal jobs, which take half of each beat. */
static double error_on_beat(GRand *random, uint32_t rate_hz, double beat_hz, double seconds)
{
    double squares = 0;
    for (uint32_t recording = 0; recording < RECORDINGS; recording++) {
        g_autoptr(GArray) ticks = simulate(random, rate_hz, seconds, MILLISECOND_NS / 10);
        double counts[2 * JOBS] = {0};
        double phase = g_rand_double(random);
        for (guint index = 0; index < ticks->len; index++)
            counts[(size_t)(fmod(g_array_index(ticks, double, index) * beat_hz + phase, 1) * 2 * JOBS)]++;
        for (size_t job = 0; job < JOBS; job++)
            squares += pow(counts[job] * 2 * JOBS / ticks->len - 1, 2);
    }
    return sqrt(squares / RECORDINGS / JOBS);
}

Test(tick_plan, multiples_fractions_and_near_misses_of_the_rate_are_sampled_as_well_as_by_chance)
{
    static const double RATIOS[] = {1, 2, 3, 1.5, 1 / 2.0, 1 / 3.0, 1 / 11.0, 1.0001, 0.999};
    static const uint32_t RATES[] = {1, 19, 99, 100, 999};
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (size_t rate = 0; rate < G_N_ELEMENTS(RATES); rate++) {
        for (size_t ratio = 0; ratio < G_N_ELEMENTS(RATIOS); ratio++) {
            double error = error_on_beat(random, RATES[rate], RATES[rate] * RATIOS[ratio], 2000.0 / RATES[rate]);
            double by_chance = sqrt((2 * JOBS - 1) / 2000.0);
            cr_expect_lt(error, 1.5 * by_chance, "%u Hz, ratio %g: %g", RATES[rate], RATIOS[ratio], error);
        }
    }
}

Test(tick_plan, no_beat_near_the_rate_keeps_step)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (uint32_t beat_hz = 80; beat_hz <= 120; beat_hz++) {
        double error = error_on_beat(random, 99, beat_hz, 20);
        cr_expect_lt(error, 0.25, "%u Hz: %g", beat_hz, error);
    }
}

Test(tick_plan, the_count_stays_with_a_steady_clocks_however_late_the_restarts_are)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (uint64_t latest_ns = 0; latest_ns <= 40 * MILLISECOND_NS; latest_ns += 10 * MILLISECOND_NS) {
        g_autoptr(GArray) ticks = simulate(random, 99, 600, latest_ns);
        for (guint index = 0; index < ticks->len; index++)
            cr_assert_lt(fabs(index + 0.5 - g_array_index(ticks, double, index) * 99), 6);
    }
}

Test(tick_plan, what_built_up_while_the_profiler_was_stopped_is_not_charged_to_later_work)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    struct tick_plan plan = {.tick_ns = 10 * MILLISECOND_NS, .cpus = 2};
    struct tick_timer timer = {.period_ns = 11 * MILLISECOND_NS};
    tick_plan_next_window(&plan, random);
    tick_timer_plan(&timer, &plan, 3600 * SECOND_NS);
    cr_expect(timer.period_ns > 7 * MILLISECOND_NS && timer.period_ns < 10 * MILLISECOND_NS);
}
