#include "record/process_profiler.h"

/* The governor decides after this long, or sooner if half of what such a window may cost has been spent. */
#define GOVERNED_WINDOW_NS SECOND_NS

struct process_profiler {
    struct profiled_process process;
    const struct profiler_set *set;
    void *states[MAX_PROFILERS];

    struct host_governor *host;
    struct governor governor;
    struct costs costs; /* without what the records cost user space */
    uint64_t window_start_ns;
    uint64_t busy_ns; /* the process's CPU time then */
    bool was_governed;
};

struct process_profiler *process_profiler_new(const struct profiler_set *set, struct host_governor *host,
                                              struct tracked_process *tracked, uint64_t since_ns)
{
    struct process_profiler *profiler = g_new(struct process_profiler, 1);
    *profiler = (struct process_profiler){
        .process = {set->context, tracked, since_ns, &profiler->costs, .limits = &profiler->governor.limits},
        .set = set,
        .host = host,
        .window_start_ns = since_ns,
        .busy_ns = process_cpu_ns((pid_t)tracked->image.pid),
    };
    governor_init(&profiler->governor, host->target, set->context->options->rate_hz);
    for (size_t index = 0; index < set->count; index++)
        profiler->states[index] = set->profilers[index]->add_process(set->states[index], &profiler->process);
    profiled_process_publish_pace(&profiler->process);
    if (!tracked->forked)
        profiled_process_announce(&profiler->process);
    return profiler;
}

void process_profiler_free(struct process_profiler *profiler)
{
    for (size_t index = 0; index < profiler->set->count; index++)
        if (profiler->states[index])
            profiler->set->profilers[index]->remove_process(profiler->states[index]);
    g_free(profiler);
}

void process_profiler_take_record(struct process_profiler *profiler, const struct record_header *record)
{
    struct record_event event = {record, .timed_row = ROW_NONE};
    g_auto(Symbolized) stack = {0};
    if (record->kind <= RECORD_GC) {
        event.sample = (const struct sample_record *)record;
        stack = symbolize_sample(profiler->set->context->symbolizer, profiler->process.tracked, event.sample);
        event.stack = &stack;
        profiled_process_announce(&profiler->process);
    }
    for (size_t index = 0; index < profiler->set->count; index++)
        if (profiler->states[index] && profiler->set->profilers[index]->take_record)
            profiler->set->profilers[index]->take_record(profiler->states[index], &event);
}

static void close_window(struct process_profiler *profiler, uint64_t now_ns)
{
    const struct costs *costs = &profiler->costs;
    profiler->set->context->stats->counts.bpf_ns += costs_total(costs) - costs->poll_ns + costs->allocation_ns;
    profiler->costs = (struct costs){0};
    profiler->window_start_ns = now_ns;
}

static void note_limits(struct process_profiler *profiler)
{
    struct stats *stats = profiler->set->context->stats;
    const struct limits *limits = &profiler->governor.limits;
    stats->longest_stride = MAX(stats->longest_stride, limits->pace.stride);
    bool polled = limits->hook_rest_ns > 0;
    stats->polled |= polled;
    stats->gc_probes_rested |= !limits->gc_probes;
    bool rested = limits->pace.allocations.duty > 0 && limits->pace.allocations.duty < FULL_DUTY;
    if (!profiler->was_governed && (limits->pace.stride > 1 || polled || !limits->gc_probes || rested)) {
        profiler->was_governed = true;
        stats->governed_processes++;
    }
}

static void govern(struct process_profiler *profiler, struct costs *costs, uint64_t now_ns)
{
    costs->switches += (uint64_t)(profiler->process.unhooked_switches_a_second * seconds_in(costs->elapsed_ns));
    if (profiler->set->context->options->allocations) {
        uint64_t busy_ns = process_cpu_ns((pid_t)profiler->process.tracked->image.pid);
        costs->busy_ns = busy_ns - MIN(profiler->busy_ns, busy_ns);
        profiler->busy_ns = busy_ns;
    }
    host_governor_govern(profiler->host, &profiler->governor, costs);
    close_window(profiler, now_ns);
}

uint64_t process_profiler_tick(struct process_profiler *profiler, uint64_t record_cost_ns, uint64_t now_ns)
{
    struct costs costs = profiler->costs;
    costs.elapsed_ns = now_ns - MIN(now_ns, profiler->window_start_ns);
    costs.cpu_ns += costs.cpu_samples * record_cost_ns;
    costs.wait_ns += costs.waits * record_cost_ns;
    double target = profiler->governor.limits.target;
    if (costs.elapsed_ns >= GOVERNED_WINDOW_NS ||
        (target > 0 && (double)costs_total(&costs) > target * GOVERNED_WINDOW_NS / 2))
        govern(profiler, &costs, now_ns);
    profiled_process_publish_pace(&profiler->process);

    uint64_t next_ns = NEVER_NS;
    for (size_t index = 0; index < profiler->set->count; index++) {
        if (profiler->states[index] && profiler->set->profilers[index]->tick_process) {
            uint64_t due_ns = profiler->set->profilers[index]->tick_process(profiler->states[index], now_ns);
            next_ns = MIN(next_ns, due_ns);
        }
    }
    note_limits(profiler);
    return next_ns;
}

void process_profiler_flush(struct process_profiler *profiler, uint64_t now_ns)
{
    for (size_t index = 0; index < profiler->set->count; index++)
        if (profiler->states[index] && profiler->set->profilers[index]->flush)
            profiler->set->profilers[index]->flush(profiler->states[index], now_ns);
    close_window(profiler, now_ns);
}

void process_profiler_carry(struct process_profiler *profiler, const struct profile *earlier)
{
    profiler->process.announced = false;
    if (profiler->process.tracked->sampled)
        profiled_process_announce(&profiler->process);
    for (size_t index = 0; index < profiler->set->count; index++)
        if (profiler->states[index] && profiler->set->profilers[index]->carry)
            profiler->set->profilers[index]->carry(profiler->states[index], earlier);
}
