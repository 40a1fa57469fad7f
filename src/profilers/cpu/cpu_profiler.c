#include "profilers/cpu/cpu_profiler.h"

struct cpu_profiler {
    const struct profiler_context *context;
    uint64_t losses_entered; /* under Lost Samples */
};

struct cpu_process {
    struct cpu_profiler *profiler;
    struct profiled_process *process;
};

static row_id add_ticks(const struct profiler_context *context, row_id row, uint64_t ticks, uint64_t end_ns)
{
    row = builder_timed_row(context->builder, row, end_ns);
    builder_add_value(context->builder, row, VALUE_CPU_TIME, ticks * context->tick_ns);
    builder_add_value(context->builder, row, VALUE_CPU_SAMPLES, ticks);
    context->stats->counts.ticks += ticks;
    return row;
}

row_id cpu_add_sample(const struct profiler_context *context, const struct sample_record *sample, row_id row)
{
    const struct backtrace *backtrace = symbolizer_backtrace(context->symbolizer);
    context->stats->counts.samples++;
    context->stats->counts.truncated += backtrace->truncated;
    context->stats->counts.losses[LOSS_UNREADABLE] += backtrace->has_unknown;
    return add_ticks(context, row, sample->weight, sample->time_ns);
}

void cpu_add_unwalked(const struct profiler_context *context, const struct tracked_process *process, uint32_t tid,
                      uint32_t ticks, enum ruby_stage stage)
{
    static const enum placeholder ROWS[] = {[RUBY_IN_PROGRAM] = PLACEHOLDER_UNKNOWN,
                                            [RUBY_IN_PRELUDE] = PLACEHOLDER_STARTING,
                                            [RUBY_IN_C] = PLACEHOLDER_NATIVE};
    /* Without a profile of time, such a tick only served to find the process. */
    if (!context->options->cpu && !context->options->wall)
        return;
    add_ticks(context, symbolize_placeholder(context->symbolizer, process, tid, ROWS[stage]), ticks, monotonic_ns());
    context->stats->counts.samples += ticks;
    context->stats->counts.losses[LOSS_UNRECOGNISED] += stage == RUBY_IN_PROGRAM ? ticks : 0;
}

static void *start(const struct profiler_context *context)
{
    return g_memdup2(&(struct cpu_profiler){.context = context}, sizeof(struct cpu_profiler));
}

/* What is left was lost by more processes than the kernel could keep count for. */
static void close_period(void *self, uint64_t now_ns)
{
    struct cpu_profiler *profiler = self;
    const struct profiler_context *context = profiler->context;
    uint64_t lost = context->stats->counts.losses[LOSS_BUFFER_FULL];
    if (lost <= profiler->losses_entered)
        return;
    row_id row = symbolize_placeholder(context->symbolizer, NULL, 0, PLACEHOLDER_LOST);
    add_ticks(context, row, lost - profiler->losses_entered, now_ns);
    profiler->losses_entered = lost;
}

static void *add_process(void *self, struct profiled_process *process)
{
    return g_memdup2(&(struct cpu_process){self, process}, sizeof(struct cpu_process));
}

static void take_record(void *state, struct record_event *event)
{
    struct profiled_process *process = ((struct cpu_process *)state)->process;
    if (event->header->kind != RECORD_CPU)
        return;
    event->timed_row = cpu_add_sample(process->context, event->sample, event->stack->row);
    process->costs->cpu_ns += event->sample->cost_ns;
    process->costs->cpu_samples++;
}

/* It announces even a child that has had no sample of its own, so that the agent gives it a profile. */
static void add_unsampled(struct profiled_process *process, enum placeholder which, uint64_t ticks, uint64_t now_ns)
{
    if (ticks == 0)
        return;
    profiled_process_announce(process);
    const struct profiler_context *context = process->context;
    add_ticks(context, symbolize_placeholder(context->symbolizer, process->tracked, 0, which), ticks, now_ns);
}

static void flush(void *state, uint64_t now_ns)
{
    struct cpu_process *cpu = state;
    struct tracked_process *tracked = cpu->process->tracked;
    uint64_t lost = loader_take_losses(cpu->process->context->loader, &tracked->image);
    add_unsampled(cpu->process, PLACEHOLDER_LOST, lost, now_ns);
    cpu->profiler->losses_entered += lost;
    /* Two CPUs can leave the count below zero. */
    add_unsampled(cpu->process, PLACEHOLDER_SKIPPED, (uint64_t)MAX((int32_t)tracked->ticks_left, 0), now_ns);
    tracked->ticks_left = 0;
}

const struct profiler CPU_PROFILER = {
    .start = start,
    .close_period = close_period,
    .stop = g_free,
    .add_process = add_process,
    .take_record = take_record,
    .flush = flush,
    .remove_process = g_free,
};
