#include "profilers/cpu/cpu_profiler.h"

static row_id add_ticks(const struct profiler_context *context, row_id row, uint64_t ticks, uint64_t end_ns)
{
    row = builder_timed_row(context->builder, row, end_ns);
    builder_add_value(context->builder, row, VALUE_CPU_TIME, ticks * context->tick_ns);
    builder_add_value(context->builder, row, VALUE_CPU_SAMPLES, ticks);
    context->stats->counts.ticks += ticks;
    return row;
}

void cpu_add_sample(const struct profiler_context *context, struct record_event *event)
{
    const struct backtrace *backtrace = event->stack->backtrace;
    context->stats->counts.samples++;
    context->stats->counts.truncated += backtrace->truncated;
    context->stats->counts.losses[LOSS_UNREADABLE] += backtrace->has_unknown;
    event->timed_row = add_ticks(context, event->stack->row, event->sample->weight, event->sample->time_ns);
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

/* What is left was lost by more processes than the kernel could keep count for. */
static void close_period(void *self, uint64_t now_ns)
{
    const struct profiler_context *context = self;
    uint64_t lost = context->stats->counts.losses[LOSS_BUFFER_FULL];
    if (lost <= context->stats->lost_ticks_entered)
        return;
    row_id row = symbolize_placeholder(context->symbolizer, NULL, 0, PLACEHOLDER_LOST);
    add_ticks(context, row, lost - context->stats->lost_ticks_entered, now_ns);
    context->stats->lost_ticks_entered = lost;
}

static void take_record(void *state, struct record_event *event)
{
    struct profiled_process *process = state;
    if (event->header->kind != RECORD_CPU)
        return;
    cpu_add_sample(process->context, event);
    process->costs.cpu_ns += event->sample->cost_ns;
    process->costs.spike_ns += MAX(event->sample->cost_ns, LONG_SAMPLE_NS) - LONG_SAMPLE_NS;
    process->costs.cpu_samples++;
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
    struct profiled_process *process = state;
    struct tracked_process *tracked = process->tracked;
    uint64_t lost = loader_take_losses(process->context->loader, &tracked->image);
    add_unsampled(process, PLACEHOLDER_LOST, lost, now_ns);
    process->context->stats->lost_ticks_entered += lost;
    /* Two CPUs can leave the count below zero. */
    add_unsampled(process, PLACEHOLDER_SKIPPED, (uint64_t)MAX((int32_t)tracked->ticks_left, 0), now_ns);
    tracked->ticks_left = 0;
}

const struct profiler CPU_PROFILER = {
    .close_period = close_period,
    .take_record = take_record,
    .flush = flush,
};
