#include "loader/cpu_clocks.h"

#include "loader/features.h"
#include "loader/tick_plan.h"
#include "util/clock.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* CPUs that have come or gone are sought at the first end of a window between these two times. */
#define CHECK_GAP_NS (600 * MILLISECOND_NS)
#define LONGEST_CHECK_GAP_NS (2600 * MILLISECOND_NS)
#define LAST_TICK_MARGIN_NS (MILLISECOND_NS / 20) /* a restart just before a window's last tick would cancel it */

struct cpu_clock {
    struct bpf_link *link;   /* owns the event; NULL while the CPU is offline */
    struct bpf_link *faults; /* likewise, if page faults are sampled */
    int event;
    uint64_t count_ns; /* the event's, at `checked_ns` */
    uint64_t checked_ns;
    struct tick_timer timer;
};

struct cpu_clocks {
    const struct bpf_program *sampler;
    bool faults;
    struct tick_plan plan;
    GRand *random;
    GThread *thread;
    GAsyncQueue *stop_requests;
    int cpus;
    struct cpu_clock each[];
};

static bool follow_faults(struct cpu_clocks *clocks, int cpu, GError **error)
{
    int event = page_faults_open(cpu);
    clocks->each[cpu].faults = event >= 0 ? bpf_program__attach_perf_event(clocks->sampler, event) : NULL;
    if (clocks->each[cpu].faults)
        return true;
    features_explain("attach to a perf event of page faults", error);
    if (event >= 0)
        close(event);
    return false;
}

static bool open_clock(struct cpu_clocks *clocks, int cpu, GError **error)
{
    uint64_t tick_ns = clocks->plan.tick_ns;
    int event = cpu_clock_open(cpu, tick_ns);
    if (event < 0)
        return errno == ENODEV /* offline */ || features_explain("open a CPU-clock perf event", error);
    struct bpf_link *link = bpf_program__attach_perf_event(clocks->sampler, event);
    if (!link) {
        features_explain("attach to a CPU-clock perf event", error);
        close(event);
        return false;
    }
    uint64_t now_ns = monotonic_ns();
    clocks->each[cpu] = (struct cpu_clock){
        link, NULL, event, 0, now_ns, {.origin_ns = now_ns, .start_ns = now_ns, .period_ns = tick_ns}};
    clocks->plan.cpus++;
    return !clocks->faults || follow_faults(clocks, cpu, error);
}

static bool open_missing_clocks(struct cpu_clocks *clocks, GError **error)
{
    for (int cpu = 0; cpu < clocks->cpus; cpu++)
        if (!clocks->each[cpu].link && !open_clock(clocks, cpu, error))
            return false;
    return true;
}

/* An event stops for good when its CPU goes offline, if only for a moment. The only sign is that its count, which is
 * the time that it has run for, falls behind. */
static bool has_stopped(struct cpu_clock *clock)
{
    uint64_t elapsed_ns = monotonic_ns() - clock->checked_ns;
    uint64_t before_ns = clock->count_ns;
    bool counted = read(clock->event, &clock->count_ns, sizeof(clock->count_ns)) == sizeof(clock->count_ns);
    clock->checked_ns = monotonic_ns();
    return !counted || clock->count_ns - before_ns < elapsed_ns - elapsed_ns / 10;
}

static void follow_hotplug(struct cpu_clocks *clocks)
{
    for (struct cpu_clock *clock = clocks->each; clock < clocks->each + clocks->cpus; clock++) {
        if (clock->link && has_stopped(clock)) {
            g_clear_pointer(&clock->link, bpf_link__destroy);
            g_clear_pointer(&clock->faults, bpf_link__destroy);
            clocks->plan.cpus--;
        }
    }
    /* A virtual machine may have hundreds of possible CPUs, too many to try each time. */
    if (clocks->plan.cpus < (uint32_t)clocks->cpus && clocks->plan.cpus != sysconf(_SC_NPROCESSORS_ONLN))
        open_missing_clocks(clocks, NULL);
}

/* Gives when it has ended for every clock. */
static uint64_t begin_window(struct cpu_clocks *clocks)
{
    tick_plan_next_window(&clocks->plan, clocks->random);
    for (struct cpu_clock *clock = clocks->each; clock < clocks->each + clocks->cpus; clock++) {
        if (!clock->link)
            continue;
        tick_timer_plan(&clock->timer, &clocks->plan, monotonic_ns());
        ioctl(clock->event, PERF_EVENT_IOC_PERIOD, &clock->timer.period_ns);
        clock->timer.start_ns = monotonic_ns();
    }
    return monotonic_ns() + clocks->plan.window_ns + LAST_TICK_MARGIN_NS;
}

static bool is_stopped_before(struct cpu_clocks *clocks, uint64_t due_ns)
{
    uint64_t wait_us = (due_ns - MIN(due_ns, monotonic_ns())) / 1000 + 1;
    return g_async_queue_timeout_pop(clocks->stop_requests, wait_us) != NULL;
}

static gpointer tend_clocks(gpointer data)
{
    struct cpu_clocks *clocks = data;
    uint64_t window_end_ns = 0;
    uint64_t check_ns = monotonic_ns() + CHECK_GAP_NS;
    while (!is_stopped_before(clocks, MIN(window_end_ns, check_ns - CHECK_GAP_NS + LONGEST_CHECK_GAP_NS))) {
        if (monotonic_ns() >= window_end_ns)
            window_end_ns = begin_window(clocks);
        if (monotonic_ns() >= check_ns) {
            follow_hotplug(clocks);
            check_ns = monotonic_ns() + CHECK_GAP_NS;
        }
    }
    return NULL;
}

struct cpu_clocks *cpu_clocks_new(const struct bpf_program *sampler, int cpus, uint32_t rate_hz, bool faults,
                                  GError **error)
{
    struct cpu_clocks *clocks = g_malloc0(sizeof(*clocks) + (size_t)cpus * sizeof(struct cpu_clock));
    clocks->sampler = sampler;
    clocks->faults = faults;
    clocks->plan.tick_ns = SECOND_NS / rate_hz;
    clocks->random = g_rand_new();
    clocks->stop_requests = g_async_queue_new();
    clocks->cpus = cpus;
    if (open_missing_clocks(clocks, error)) {
        clocks->thread = g_thread_try_new("cpu clocks", tend_clocks, clocks, error);
        g_prefix_error(error, "cannot start sampling; raise the limit on processes and threads: ");
    }
    if (!clocks->thread)
        g_clear_pointer(&clocks, cpu_clocks_free);
    return clocks;
}

void cpu_clocks_free(struct cpu_clocks *clocks)
{
    if (!clocks)
        return;
    if (clocks->thread) {
        g_async_queue_push(clocks->stop_requests, clocks);
        g_thread_join(clocks->thread);
    }
    for (int cpu = 0; cpu < clocks->cpus; cpu++) {
        bpf_link__destroy(clocks->each[cpu].link);
        bpf_link__destroy(clocks->each[cpu].faults);
    }
    g_async_queue_unref(clocks->stop_requests);
    g_rand_free(clocks->random);
    g_free(clocks);
}
