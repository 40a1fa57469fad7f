#include "profilers/gc/gc_profiler.h"

#include "ruby/sites/gc_sites.h"

#define FIRST_RETRY_NS (250 * MILLISECOND_NS)
#define LONGEST_RETRY_NS (60 * SECOND_NS)

enum {
    TRAP_NS = 3000, /* a breakpoint, the program, and a single step; the program cannot time the traps around it */
    MAX_PROBED_PROCESSES = 64, /* each takes two descriptors for each site */
};

struct gc_profiler {
    uint32_t probed_processes;
};

struct pauses {
    struct gc_profiler *profiler;
    const struct limits *limits;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct costs *costs;
    struct uprobes *uprobes;
    uint64_t next_attempt_ns; /* to attach, after a failure */
    uint64_t retry_gap_ns;
    uint64_t probed_from_ns;
    uint64_t probed_until_ns;

    /* The open event. */
    row_id row;
    uint64_t length_ns;
    struct gc_step_record last_step;
};

static void set_probed(struct pauses *pauses, bool probed)
{
    const struct profiler_context *context = pauses->context;
    if (!probed && pauses->uprobes) {
        loader_detach(context->loader, g_steal_pointer(&pauses->uprobes));
        pauses->probed_until_ns = monotonic_ns();
        pauses->profiler->probed_processes--;
    }
    if (!probed || pauses->uprobes || pauses->profiler->probed_processes >= MAX_PROBED_PROCESSES ||
        !loader_can_attach(context->loader) || monotonic_ns() < pauses->next_attempt_ns)
        return;

    struct ruby_binary *binary = ruby_process_binary(pauses->process->ruby);
    pauses->uprobes = loader_attach(context->loader, UPROBE_GC_FLAG, (pid_t)pauses->process->image.pid,
                                    elf_file_descriptor(binary->file), gc_sites_of(binary));
    if (pauses->uprobes) {
        pauses->probed_from_ns = monotonic_ns();
        pauses->probed_until_ns = NEVER_NS;
        pauses->profiler->probed_processes++;
    } else {
        /* A lack of descriptors or memory may pass. A failure that lasts is tried ever more rarely. */
        pauses->retry_gap_ns = MIN(MAX(2 * pauses->retry_gap_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
        pauses->next_attempt_ns = monotonic_ns() + pauses->retry_gap_ns;
    }
}

static void close_event(struct pauses *pauses)
{
    if (pauses->length_ns == 0)
        return;
    struct profile_builder *builder = pauses->context->builder;
    const struct ruby_layout *layout = &ruby_process_binary(pauses->process->ruby)->build.layout;
    row_id row = builder_row_with_gc_type(builder, pauses->row, gc_labels_of(layout, pauses->last_step.gc).type);
    builder_add_value(builder, builder_timed_row(builder, row, pauses->last_step.end_ns), VALUE_TIMELINE,
                      pauses->length_ns);
    pauses->length_ns = 0;
}

static void handle_step(struct pauses *pauses, const struct gc_step_record *step)
{
    pauses->costs->gc_ns += (uint64_t)step->traps * TRAP_NS;
    /* While the probes are going in or coming out, those that are there may miss a pause's start or its end. */
    if (step->end_ns - step->pause_ns < pauses->probed_from_ns || step->end_ns >= pauses->probed_until_ns)
        return;
    pauses->length_ns += step->pause_ns;
    pauses->last_step = *step;
}

static void handle_cpu_sample(struct pauses *pauses, const struct sample_record *sample, row_id timed_row)
{
    if (sample->gc.phase == GC_IDLE ||
        (sample->time_ns >= pauses->probed_from_ns && sample->time_ns < pauses->probed_until_ns))
        return;
    builder_add_value(pauses->context->builder, timed_row, VALUE_TIMELINE, sample->weight * pauses->context->tick_ns);
    pauses->context->stats->counts.sampled_pauses++;
}

static bool is_wanted(const struct recording_options *options)
{
    return options->timeline;
}

static void *start(const struct profiler_context *context)
{
    (void)context;
    return g_new0(struct gc_profiler, 1);
}

static void *add_process(void *self, struct profiled_process *process)
{
    struct pauses *pauses = g_new(struct pauses, 1);
    *pauses =
        (struct pauses){self, process->limits, process->context, process->tracked, process->costs, .row = ROW_NONE};
    /* Most children of a fork are gone before probes could be put in. */
    set_probed(pauses, !process->tracked->forked);
    return pauses;
}

static void take_record(void *state, struct record_event *event)
{
    struct pauses *pauses = state;
    if (event->header->kind == RECORD_CPU) {
        handle_cpu_sample(pauses, event->sample, event->timed_row);
    } else if (event->header->kind == RECORD_GC_STEP) {
        handle_step(pauses, (const struct gc_step_record *)event->header);
    } else if (event->header->kind == RECORD_GC) {
        close_event(pauses);
        pauses->row = event->stack->row;
        pauses->costs->gc_ns += event->sample->cost_ns;
    }
}

static uint64_t tick_process(void *state, uint64_t now_ns)
{
    (void)now_ns;
    struct pauses *pauses = state;
    if (pauses->process->sampled)
        set_probed(pauses, pauses->limits->gc_probes);
    return NEVER_NS;
}

static void flush(void *state, uint64_t now_ns)
{
    (void)now_ns;
    close_event(state);
}

static void carry(void *state, const struct profile *earlier)
{
    struct pauses *pauses = state;
    pauses->row = builder_copy_row(pauses->context->builder, earlier, pauses->row);
}

static void remove_process(void *state)
{
    set_probed(state, false);
    g_free(state);
}

const struct profiler GC_PROFILER = {
    .is_wanted = is_wanted,
    .start = start,
    .stop = g_free,
    .add_process = add_process,
    .take_record = take_record,
    .tick_process = tick_process,
    .flush = flush,
    .carry = carry,
    .remove_process = remove_process,
};
