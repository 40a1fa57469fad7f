#include "loader/tick_plan.h"

#include "util/clock.h"

#include <math.h>
#include <stdbool.h>

/* A window takes from one to two times the largest of: half the time that has passed, kept between the first two of
 * these, and the other two. Each costs a waking, and a longer recording still has many. */
#define SHORTEST_WINDOW_NS (300 * MILLISECOND_NS)
#define GROWN_WINDOW_NS (1250 * MILLISECOND_NS)
#define WINDOW_NS_PER_CPU (10 * MILLISECOND_NS) /* a restart interrupts its CPU, and waits for it */
#define FEWEST_WINDOW_TICKS 16

/* In ticks: from 1.1 to 3.1 at 99 Hz, and ten times that at 9999 Hz. It is a fifth of the sampling error of a window,
 * the root of its ticks. */
static double amplitude(const struct tick_plan *plan)
{
    return MAX(1, sqrt((double)plan->window_ns / (double)plan->tick_ns) / 5);
}

void tick_plan_next_window(struct tick_plan *plan, GRand *random)
{
    plan->passed_ns += plan->window_ns;
    uint64_t shortest_ns = CLAMP(plan->passed_ns / 2, SHORTEST_WINDOW_NS, GROWN_WINDOW_NS);
    shortest_ns = MAX(shortest_ns, MAX(plan->cpus * WINDOW_NS_PER_CPU, FEWEST_WINDOW_TICKS * plan->tick_ns));
    plan->window_ns = (uint64_t)((double)shortest_ns * g_rand_double_range(random, 1, 2));
    bool was_ahead = plan->swing == 0 ? g_rand_boolean(random) : plan->swing > 0;
    /* From 0.5 to 1.5 amplitudes, once the rounding to whole ticks has added up to half a tick. */
    double size = amplitude(plan) + (amplitude(plan) - 1) * g_rand_double_range(random, -0.5, 0.5);
    plan->swing = was_ahead ? -size : size;
}

void tick_timer_plan(struct tick_timer *timer, const struct tick_plan *plan, uint64_t now_ns)
{
    uint64_t fired = (now_ns - timer->start_ns) / timer->period_ns;
    double steady = (double)(now_ns - timer->origin_ns) / (double)plan->tick_ns;
    /* What has built up while the profiler was stopped is let go: later work would be charged with it. */
    double lead = CLAMP(timer->ticks + (double)fired - steady, -3 * amplitude(plan), 3 * amplitude(plan));
    timer->ticks = steady + lead;

    /* Between two ticks the count is, on average, half a tick behind its lead. */
    double ticks = round((double)plan->window_ns / (double)plan->tick_ns + 0.5 + plan->swing - lead);
    timer->period_ns = plan->window_ns / (uint64_t)ticks;
}
