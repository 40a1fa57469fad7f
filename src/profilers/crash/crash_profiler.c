#include "profilers/crash/crash_profiler.h"

#include "profilers/crash/retainers.h"
#include "ruby/symbols/stack_json.h"
#include "shared/signals.h"

#include <string.h>

enum {
    REPORT_VERSION = 1,
    MAX_REPORTED_THREADS = 64,
    TOP_RETAINERS = 10,
};

/* For each signal that leaves last stacks. */
static const enum death_cause CAUSES[] = {
    [SIGNAL_SEGV] = DEATH_SEGV, [SIGNAL_BUS] = DEATH_BUS, [SIGNAL_ABORT] = DEATH_ABORT, [SIGNAL_KILL] = DEATH_KILL};

/* How strongly a thread is suspected. */
enum claim {
    CLAIM_NONE,
    CLAIM_MAIN,
    CLAIM_RUNNING,
    CLAIM_SIGNALLED,
};

struct death {
    const struct profiled_process *process;
    json_t *threads; /* NULL until the first stack; the likeliest culprit is first */
    int best_claim;
    uint32_t threads_left_out;
    int32_t signal; /* 0 unless it has died of one that leaves last stacks */
    int32_t fault;  /* the signal whose handler aborted, or 0 */
    bool out_of_memory;
};

static enum claim claim_of(const struct sample_record *sample)
{
    if (sample->flags & SAMPLE_GOT_SIGNAL)
        return CLAIM_SIGNALLED;
    if (sample->flags & SAMPLE_HOLDS_GVL)
        return CLAIM_RUNNING;
    return sample->header.tid == sample->header.image.pid ? CLAIM_MAIN : CLAIM_NONE;
}

/* A thread that sent the signal itself comes twice, and first with more of its memory. */
static bool has_thread(const json_t *threads, const char *id)
{
    for (size_t index = 0; index < json_array_size(threads); index++)
        if (strcmp(json_text_at(json_array_get(threads, index), "id"), id) == 0)
            return true;
    return false;
}

static void add_request(json_t *thread, const struct profiler_context *context, const struct trace_facts *trace)
{
    if (!trace->request.root_span_id)
        return;
    g_autofree char *trace_id = trace_id_text(trace->trace_id);
    json_object_set_new(thread, "trace_id", json_string(trace_id));
    const char *endpoint = names_text(context->names, trace->request.endpoint_key, RECORD_ENDPOINT);
    if (endpoint)
        json_object_set_new(thread, "endpoint", json_string(endpoint));
}

static void add_stack(struct death *death, const struct profiler_context *context, const struct sample_record *sample,
                      const struct symbolized *stack)
{
    enum claim claim = claim_of(sample);
    g_autofree char *id = backtrace_thread_id(names_thread(context->names, sample->thread_key), sample->header.tid);
    /* Ruby has helper threads of its own, which are of no interest unless they are to blame. */
    if ((!stack->thread && claim == CLAIM_NONE) || has_thread(death->threads, id))
        return;
    json_t *thread =
        json_pack("{ss ss so}", "id", id, "name", stack->thread_name, "frames", stack_to_json(stack->backtrace));
    add_request(thread, context, &sample->trace);

    if (sample->flags & (SAMPLE_AFTER_SEGV | SAMPLE_AFTER_BUS))
        death->fault = sample->flags & SAMPLE_AFTER_SEGV ? SIGNAL_SEGV : SIGNAL_BUS;
    if (!death->threads)
        death->threads = json_array();
    json_array_insert_new(death->threads, (int)claim > death->best_claim ? 0 : json_array_size(death->threads), thread);
    death->best_claim = MAX(death->best_claim, (int)claim);
    if (json_array_remove(death->threads, MAX_REPORTED_THREADS) == 0)
        death->threads_left_out++;
}

static void note_exit(struct death *death, const struct process_record *exit)
{
    int32_t signal = fatal_signal_of(exit->status);
    death->signal = signal_leaves_last_stack(signal) ? signal : 0;
    death->fault = signal == SIGNAL_ABORT ? death->fault : 0;
    death->out_of_memory = exit->oom_victim && signal == SIGNAL_KILL;
}

static void report_death(const struct death *death, const struct profiler_context *context,
                         const struct tracked_process *process)
{
    if (!death->signal || process->withheld)
        return;
    enum death_cause cause =
        death->out_of_memory ? DEATH_OUT_OF_MEMORY : CAUSES[death->fault ? death->fault : death->signal];
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format_iso8601(now);
    json_t *report =
        json_pack("{si ss sI}", "version", REPORT_VERSION, "time", time, "pid", (json_int_t)process->image.pid);
    json_object_update_new(report,
                           json_pack("{ss? ss? ss}", "process", naming_name(&process->naming), "container_id",
                                     process->container_id, "ruby", ruby_process_binary(process->ruby)->release));
    json_object_set_new(report, "signal", json_string(death_cause_name(CAUSES[death->signal])));
    json_object_set_new(report, "cause", json_string(death_cause_name(cause)));
    json_object_set_new(report, "threads", death->threads ? json_incref(death->threads) : json_array());
    json_object_set_new(report, "threads_left_out", json_integer(death->threads_left_out));
    if (death->out_of_memory && context->options->heap_every)
        json_object_set_new(report, "retainers",
                            retainers_of(builder_profile(context->builder), process->image.pid, TOP_RETAINERS));
    stats_note_death(context->stats, cause, report);
}

static void *add_process(void *self, struct profiled_process *process)
{
    (void)self;
    return g_memdup2(&(struct death){.process = process}, sizeof(struct death));
}

static void take_record(void *state, struct record_event *event)
{
    struct death *death = state;
    if (event->header->kind == RECORD_LAST)
        add_stack(death, death->process->context, event->sample, event->stack);
    else if (event->header->kind == RECORD_EXIT)
        note_exit(death, (const struct process_record *)event->header);
}

/* It comes after every profiler's flush, so the live heap is in the profile. */
static void remove_process(void *state)
{
    struct death *death = state;
    report_death(death, death->process->context, death->process->tracked);
    json_decref(death->threads);
    g_free(death);
}

const struct profiler CRASH_PROFILER = {
    .add_process = add_process,
    .take_record = take_record,
    .remove_process = remove_process,
};
