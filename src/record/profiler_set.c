#include "record/profiler_set.h"

#include "profilers/alloc/alloc_profiler.h"
#include "profilers/cpu/cpu_profiler.h"
#include "profilers/crash/crash_profiler.h"
#include "profilers/gc/gc_profiler.h"
#include "profilers/heap/heap_profiler.h"
#include "profilers/jit/jit_profiler.h"
#include "profilers/rss/rss_profiler.h"
#include "profilers/wall/wall_profiler.h"

/* The governor decides after this long, or sooner if half of what such a window may cost has been spent. */
#define GOVERNED_WINDOW_NS SECOND_NS

/* A round ticks every process. Wakings grow with their number too, so rounds are spaced by this much for each. In
 * between, only those are ticked that have asked for it. */
#define ROUND_GAP_NS (2 * MILLISECOND_NS)

enum {
    MAX_PROFILERS = 8
};

/* A profiler with its state, for the recording or for one process. A list of them ends with no profiler. */
struct instance {
    const struct profiler *profiler;
    void *state;
};

struct governed_process {
    struct profiled_process process;
    struct instance instances[MAX_PROFILERS + 1];
    GList link; /* in the set's queue */

    struct governor governor;
    uint64_t window_start_ns;
    uint64_t window_cpu_ns; /* the process's CPU time then, */
    uint64_t cpu_ns;        /* and at its last tick; only if memory is followed */
    uint64_t window_own_ns; /* the CPU time of the profiler's thread then; 0 in the first window, which has its start */
    bool was_governed;
};

struct profiler_set {
    const struct profiler_context *context;
    struct host_governor *host;
    struct instance instances[MAX_PROFILERS + 1];
    GQueue processes; /* of struct governed_process */
    uint64_t last_round_ns;
    uint64_t due_ns; /* the earliest of the processes' */
};

struct profiler_set *profiler_set_new(const struct profiler_context *context, struct host_governor *host)
{
    /* They are called in this order. The CPU profiler gives the others a timed row, and the allocation profiler gives
     * the heap its totals. */
    const struct profiler *const wanted[MAX_PROFILERS] = {
        &CPU_PROFILER,
        context->options->allocations ? &ALLOC_PROFILER : NULL,
        context->options->heap_every ? &HEAP_PROFILER : NULL,
        context->options->rss ? &RSS_PROFILER : NULL,
        context->options->wall ? &WALL_PROFILER : NULL,
        context->options->timeline ? &GC_PROFILER : NULL,
        context->options->endless ? NULL : &JIT_PROFILER,
        &CRASH_PROFILER,
    };
    struct profiler_set *set = g_new(struct profiler_set, 1);
    *set = (struct profiler_set){.context = context, .host = host};
    for (size_t index = 0, count = 0; index < MAX_PROFILERS; index++) {
        const struct profiler *profiler = wanted[index];
        if (profiler)
            set->instances[count++] =
                (struct instance){profiler, profiler->start ? profiler->start(context) : (void *)context};
    }
    return set;
}

static void free_process(struct profiler_set *set, struct governed_process *governed)
{
    for (const struct instance *each = governed->instances; each->profiler; each++)
        if (each->profiler->remove_process)
            each->profiler->remove_process(each->state);
    governed->process.tracked->governed = NULL;
    g_queue_unlink(&set->processes, &governed->link);
    g_free(governed);
}

void profiler_set_free(struct profiler_set *set)
{
    while (!g_queue_is_empty(&set->processes))
        free_process(set, g_queue_peek_head(&set->processes));
    for (const struct instance *each = set->instances; each->profiler; each++)
        if (each->profiler->stop)
            each->profiler->stop(each->state);
    g_free(set);
}

static bool follows_memory(const struct profiler_set *set)
{
    return set->context->options->allocations || set->context->options->rss;
}

void profiler_set_add_process(struct profiler_set *set, struct tracked_process *tracked, uint64_t since_ns)
{
    symbolizer_add_process(set->context->symbolizer, tracked);
    struct governed_process *governed = g_new(struct governed_process, 1);
    *governed = (struct governed_process){
        .process = {set->context, tracked, since_ns, .limits = &governed->governor.limits},
        .link.data = governed,
        .window_start_ns = since_ns,
        .window_cpu_ns = process_cpu_ns((pid_t)tracked->image.pid),
    };
    governor_init(&governed->governor, set->host->target, set->context->options->rate_hz);
    struct profiled_process *process = &governed->process;
    size_t count = 0;
    for (const struct instance *each = set->instances; each->profiler; each++) {
        void *state = each->profiler->add_process ? each->profiler->add_process(each->state, process) : process;
        if (state)
            governed->instances[count++] = (struct instance){each->profiler, state};
    }
    profiled_process_publish_pace(process);
    if (!tracked->forked)
        profiled_process_announce(process);
    tracked->governed = governed;
    g_queue_push_tail_link(&set->processes, &governed->link);
    /* Its first window of allocations must end on time, and its first pages be checked soon. */
    process->due_ns = follows_memory(set) ? 0 : NEVER_NS;
    set->due_ns = MIN(set->due_ns, process->due_ns);
}

void profiler_set_take_record(struct profiler_set *set, struct tracked_process *tracked,
                              const struct record_header *record)
{
    struct governed_process *governed = tracked ? tracked->governed : NULL;
    if (!governed && record->kind != RECORD_CPU)
        return;
    struct record_event event = {record, .timed_row = ROW_NONE};
    g_auto(Symbolized) stack = {0};
    if (record->kind <= RECORD_GC) {
        event.sample = (const struct sample_record *)record;
        stack = symbolize_sample(set->context->symbolizer, governed ? tracked : NULL, event.sample);
        event.stack = &stack;
    }
    if (!governed) {
        cpu_add_sample(set->context, &event);
        return;
    }
    if (event.stack)
        profiled_process_announce(&governed->process);
    for (const struct instance *each = governed->instances; each->profiler; each++)
        if (each->profiler->take_record)
            each->profiler->take_record(each->state, &event);
    set->due_ns = MIN(set->due_ns, governed->process.due_ns);
}

static void close_window(struct governed_process *governed, uint64_t now_ns)
{
    const struct costs *costs = &governed->process.costs;
    governed->process.context->stats->counts.bpf_ns +=
        costs_total(costs) - costs->poll_ns + costs->allocation_ns + costs->fault_ns;
    governed->process.costs = (struct costs){0};
    governed->window_start_ns = now_ns;
}

static void note_limits(struct governed_process *governed)
{
    struct stats *stats = governed->process.context->stats;
    const struct limits *limits = &governed->governor.limits;
    stats->longest_stride = MAX(stats->longest_stride, limits->pace.stride);
    bool polled = limits->hook_rest_ns > 0;
    stats->polled |= polled;
    stats->gc_probes_rested |= !limits->gc_probes;
    bool rested = limits->pace.allocations.duty > 0 && limits->pace.allocations.duty < FULL_DUTY;
    if (!governed->was_governed && (limits->pace.stride > 1 || polled || !limits->gc_probes || rested)) {
        governed->was_governed = true;
        stats->governed_processes++;
    }
}

/* Wakings and rounds serve all processes, so each bears an equal part. */
static uint64_t own_part_ns(const struct profiler_set *set, struct governed_process *governed)
{
    uint64_t before_ns = governed->window_own_ns;
    /* Exact counts, and a young program's allocations, may overspend, and most of that time is theirs. */
    bool counts =
        follows_memory(set) && !set->context->options->exact && !governed->process.limits->pace.allocations.young;
    governed->window_own_ns = counts ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    return counts && before_ns ? (governed->window_own_ns - before_ns) / set->processes.length : 0;
}

/* What a target loses beyond the time that a program measures in itself: on the way there, and in refilling its caches.
 * The ratio is from the slowdown of twins in `make bench`. */
static uint64_t untimed_ns(uint64_t timed_ns)
{
    return timed_ns * 3 / 4;
}

static void govern_if_due(const struct profiler_set *set, struct governed_process *governed, uint64_t record_cost_ns,
                          uint64_t now_ns)
{
    const struct profiled_process *process = &governed->process;
    struct costs costs = process->costs;
    costs.elapsed_ns = now_ns - MIN(now_ns, governed->window_start_ns);
    costs.untimed_wait_ns = untimed_ns(costs.wait_ns);
    costs.unshared_ns = costs.untimed_wait_ns + untimed_ns(costs.hook_ns);
    costs.cpu_ns += untimed_ns(costs.cpu_ns - costs.spike_ns) + costs.cpu_samples * record_cost_ns;
    costs.wait_ns += costs.waits * record_cost_ns;
    double target = process->limits->target;
    bool overspent = target > 0 && (double)costs_total(&costs) > target * GOVERNED_WINDOW_NS / 2;
    if (costs.elapsed_ns < GOVERNED_WINDOW_NS && !overspent)
        return;

    costs.switches += (uint64_t)(process->unhooked_switches_a_second * seconds_in(costs.elapsed_ns));
    costs.busy_ns = governed->cpu_ns - MIN(governed->window_cpu_ns, governed->cpu_ns);
    governed->window_cpu_ns = governed->cpu_ns;
    uint64_t own_ns = own_part_ns(set, governed);
    costs.unshared_ns +=
        own_ns - MIN((costs.cpu_samples + costs.waits) * record_cost_ns + costs.poll_ns + costs.look_ns, own_ns);
    host_governor_govern(set->host, &governed->governor, &costs);
    close_window(governed, now_ns);
}

uint64_t profiler_set_tick(struct profiler_set *set, uint64_t now_ns)
{
    uint64_t next_ns = NEVER_NS;
    for (const struct instance *each = set->instances; each->profiler; each++) {
        uint64_t due_ns = each->profiler->tick ? each->profiler->tick(each->state, now_ns) : NEVER_NS;
        next_ns = MIN(next_ns, due_ns);
    }
    return next_ns;
}

static void tick_process(struct profiler_set *set, struct governed_process *governed, uint64_t record_cost_ns,
                         uint64_t now_ns)
{
    struct profiled_process *process = &governed->process;
    uint64_t cpu_ns = follows_memory(set) ? process_cpu_ns((pid_t)process->tracked->image.pid) : 0;
    process->is_idle = follows_memory(set) && cpu_ns == governed->cpu_ns && process->due_ns == NEVER_NS;
    governed->cpu_ns = cpu_ns;
    govern_if_due(set, governed, record_cost_ns, now_ns);
    profiled_process_publish_pace(process);
    process->due_ns = NEVER_NS;
    for (const struct instance *each = governed->instances; each->profiler; each++) {
        uint64_t due_ns = each->profiler->tick_process ? each->profiler->tick_process(each->state, now_ns) : NEVER_NS;
        process->due_ns = MIN(process->due_ns, due_ns);
    }
    note_limits(governed);
}

uint64_t profiler_set_tick_processes(struct profiler_set *set, uint64_t record_cost_ns, uint64_t now_ns)
{
    uint64_t gap_ns = (MAX(set->processes.length, 1) - 1) * ROUND_GAP_NS;
    bool is_round = now_ns >= set->last_round_ns + MIN(gap_ns, SECOND_NS);
    if (!is_round && now_ns < set->due_ns)
        return set->due_ns;

    loader_state(set->context->loader)->costs.stack_ns = (uint32_t)MIN(record_cost_ns, MILLISECOND_NS);
    set->last_round_ns = is_round ? now_ns : set->last_round_ns;
    set->due_ns = NEVER_NS;
    for (const GList *link = set->processes.head; link; link = link->next) {
        struct governed_process *governed = link->data;
        if (is_round || now_ns >= governed->process.due_ns)
            tick_process(set, governed, record_cost_ns, now_ns);
        set->due_ns = MIN(set->due_ns, governed->process.due_ns);
    }
    return set->due_ns;
}

static void flush_process(struct governed_process *governed, uint64_t now_ns)
{
    for (const struct instance *each = governed->instances; each->profiler; each++)
        if (each->profiler->flush)
            each->profiler->flush(each->state, now_ns);
    close_window(governed, now_ns);
}

void profiler_set_remove_process(struct profiler_set *set, struct tracked_process *tracked, uint64_t end_ns)
{
    flush_process(tracked->governed, end_ns);
    free_process(set, tracked->governed);
    symbolizer_remove_process(set->context->symbolizer, tracked);
}

void profiler_set_flush(struct profiler_set *set, uint64_t now_ns)
{
    for (const struct instance *each = set->instances; each->profiler; each++)
        if (each->profiler->before_flush)
            each->profiler->before_flush(each->state, now_ns);
    for (const GList *link = set->processes.head; link; link = link->next)
        flush_process(link->data, now_ns);
}

struct profile *profiler_set_take_profile(struct profiler_set *set, uint64_t now_ns)
{
    for (const struct instance *each = set->instances; each->profiler; each++)
        if (each->profiler->close_period)
            each->profiler->close_period(each->state, now_ns);
    struct profile *profile = builder_take_profile(set->context->builder);
    for (const GList *link = set->processes.head; link; link = link->next) {
        struct governed_process *governed = link->data;
        governed->process.announced = false;
        if (governed->process.tracked->sampled)
            profiled_process_announce(&governed->process);
        for (const struct instance *each = governed->instances; each->profiler; each++)
            if (each->profiler->carry)
                each->profiler->carry(each->state, profile);
    }
    stack_table_carry(set->context->stacks, set->context->builder, profile);
    return profile;
}
