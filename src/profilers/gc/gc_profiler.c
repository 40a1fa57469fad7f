#include "profilers/gc/gc_profiler.h"

#include "ruby/sites/sites.h"
#include "shared/sampling/backoff.h"

#define FIRST_RETRY_NS (250 * MILLISECOND_NS)
#define LONGEST_RETRY_NS (60 * SECOND_NS)

enum {
    PROGRAM_NS = 1000,         /* at a trap that takes no stack */
    MAX_PROBED_PROCESSES = 64, /* each takes two descriptors for each site */
};

struct gc_profiler {
    uint32_t probed_processes;
};

struct gc_process {
    struct gc_profiler *profiler;
    struct profiled_process *process;
    struct uprobes *uprobes;
    double stepped;           /* the share of its sites */
    uint64_t next_attempt_ns; /* to attach, after a failure */
    uint64_t failing_since_ns;
    uint64_t probed_from_ns;
    uint64_t probed_until_ns;

    /* The open event. */
    row_id row;
    uint64_t length_ns;
    struct gc_step_record last_step;
};

static void set_probed(struct gc_process *gc, bool probed)
{
    const struct profiler_context *context = gc->process->context;
    if (!probed && gc->uprobes) {
        loader_detach(context->loader, g_steal_pointer(&gc->uprobes));
        gc->probed_until_ns = monotonic_ns();
        gc->profiler->probed_processes--;
    }
    if (!probed || gc->uprobes || gc->profiler->probed_processes >= MAX_PROBED_PROCESSES ||
        !loader_can_attach(context->loader) || monotonic_ns() < gc->next_attempt_ns)
        return;

    struct ruby_binary *binary = ruby_process_binary(gc->process->tracked->ruby);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    gc->stepped = 0;
    for (guint index = 0; index < binary->gc_sites->len; index++) {
        const struct gc_site *site = &g_array_index(binary->gc_sites, struct gc_site, index);
        g_array_append_val(offsets, site->offset);
        gc->stepped += site->trap == TRAP_EMULATED ? 0 : 1.0 / binary->gc_sites->len;
    }
    gc->uprobes = loader_attach(context->loader, UPROBE_GC_FLAG, (pid_t)gc->process->tracked->image.pid,
                                elf_file_descriptor(binary->file), offsets);
    if (gc->uprobes) {
        gc->probed_from_ns = monotonic_ns();
        gc->probed_until_ns = NEVER_NS;
        gc->failing_since_ns = 0;
        gc->profiler->probed_processes++;
    } else {
        /* A lack of descriptors or memory may pass. A failure that lasts is tried ever more rarely. */
        uint64_t now_ns = monotonic_ns();
        gc->failing_since_ns = gc->failing_since_ns ? gc->failing_since_ns : now_ns;
        gc->next_attempt_ns = backoff_until(gc->failing_since_ns, now_ns, LONGEST_RETRY_NS) + FIRST_RETRY_NS;
    }
}

static void close_event(struct gc_process *gc)
{
    if (gc->length_ns == 0)
        return;
    struct profile_builder *builder = gc->process->context->builder;
    const struct ruby_layout *layout = &ruby_process_binary(gc->process->tracked->ruby)->build.layout;
    row_id row = builder_row_with_gc_type(builder, gc->row, gc_labels_of(layout, gc->last_step.gc).type);
    builder_add_value(builder, builder_timed_row(builder, row, gc->last_step.end_ns), VALUE_TIMELINE, gc->length_ns);
    gc->length_ns = 0;
}

static void handle_step(struct gc_process *gc, const struct gc_step_record *step)
{
    const uint32_t *trap_ns = loader_measure_traps(gc->process->context->loader)->trap_ns;
    double mean_ns = gc->stepped * trap_ns[TRAP_STEPPED] + (1 - gc->stepped) * trap_ns[TRAP_EMULATED];
    gc->process->costs.gc_ns += (uint64_t)(step->traps * (mean_ns + PROGRAM_NS));
    /* While the probes are going in or coming out, those that are there may miss a pause's start or its end. */
    if (step->end_ns - step->pause_ns < gc->probed_from_ns || step->end_ns >= gc->probed_until_ns)
        return;
    gc->length_ns += step->pause_ns;
    gc->last_step = *step;
}

static void handle_cpu_sample(struct gc_process *gc, const struct sample_record *sample, row_id timed_row)
{
    bool timed = !sample->gc.is_local && sample->time_ns >= gc->probed_from_ns && sample->time_ns < gc->probed_until_ns;
    if (sample->gc.phase == GC_IDLE || timed)
        return;
    builder_add_value(gc->process->context->builder, timed_row, VALUE_TIMELINE,
                      sample->weight * gc->process->context->tick_ns);
    gc->process->context->stats->counts.sampled_pauses++;
}

static void *start(const struct profiler_context *context)
{
    (void)context;
    return g_new0(struct gc_profiler, 1);
}

static void *add_process(void *self, struct profiled_process *process)
{
    struct gc_process *gc = g_new(struct gc_process, 1);
    *gc = (struct gc_process){self, process, .row = ROW_NONE};
    /* Most children of a fork are gone before probes could be put in. */
    set_probed(gc, !process->tracked->forked);
    return gc;
}

static void take_record(void *state, struct record_event *event)
{
    struct gc_process *gc = state;
    if (event->header->kind == RECORD_CPU) {
        handle_cpu_sample(gc, event->sample, event->timed_row);
    } else if (event->header->kind == RECORD_GC_STEP) {
        handle_step(gc, (const struct gc_step_record *)event->header);
    } else if (event->header->kind == RECORD_GC) {
        close_event(gc);
        gc->row = event->stack->row;
        gc->process->costs.gc_ns += event->sample->cost_ns;
    }
}

static uint64_t tick_process(void *state, uint64_t now_ns)
{
    (void)now_ns;
    struct gc_process *gc = state;
    if (gc->process->tracked->sampled)
        set_probed(gc, gc->process->limits->gc_probes);
    return NEVER_NS;
}

static void flush(void *state, uint64_t now_ns)
{
    (void)now_ns;
    close_event(state);
}

static void carry(void *state, const struct profile *earlier)
{
    struct gc_process *gc = state;
    gc->row = builder_copy_row(gc->process->context->builder, earlier, gc->row);
}

static void remove_process(void *state)
{
    set_probed(state, false);
    g_free(state);
}

const struct profiler GC_PROFILER = {
    .start = start,
    .stop = g_free,
    .add_process = add_process,
    .take_record = take_record,
    .tick_process = tick_process,
    .flush = flush,
    .carry = carry,
    .remove_process = remove_process,
};
