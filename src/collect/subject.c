#include "collect/subject.h"

#include "collect/allocations.h"
#include "collect/death.h"
#include "collect/pauses.h"

#include <string.h>

/* A window shorter than this says too little, unless it has already used up half of what a whole one may. */
#define GOVERNED_WINDOW_NS SECOND_NS

struct subject {
    struct collection *collection;
    struct tracked *process;
    bool announced; /* in the present profile's comments */

    struct timekeeper *timekeeper;   /* NULL without wall time */
    struct pauses *pauses;           /* NULL without a timeline */
    struct allocations *allocations; /* NULL unless they are collected, and can be */

    struct death death;

    struct governor governor;
    struct pace published;
    struct costs costs;   /* without the profiler's own for the records */
    uint64_t cpu_records; /* in the window */
    uint64_t window_start_ns;
    uint64_t busy_ns; /* the process's CPU time then */
    bool was_governed;
    uint64_t lost_threads_seen;
};

/* A child that is forked only to exec another program is not worth a mention, so a fork waits for its first sample. */
static void announce(struct subject *subject)
{
    const struct ruby_binary *binary = ruby_process_binary(subject->process->ruby);
    if (!subject->process->sampled)
        stats_note_ruby(&subject->collection->stats, binary->release, binary->path, binary->source);
    if (!subject->announced)
        subject->announced =
            ledger_note_ruby(subject->collection->ledger, subject->process->image.pid, binary->release);
    subject->process->sampled = true;
}

static void publish_pace(struct subject *subject)
{
    if (memcmp(&subject->published, &subject->governor.pace, sizeof(subject->published)) != 0)
        probes_set_pace(subject->collection->probes, &subject->process->image, &subject->governor.pace);
    subject->published = subject->governor.pace;
}

static uint64_t pace_allocations(struct subject *subject, uint64_t now_ns)
{
    if (subject->allocations)
        allocations_plan(subject->allocations, &subject->governor, now_ns);
    publish_pace(subject);
    return subject->allocations ? allocations_set_probes(subject->allocations, now_ns) : NEVER_NS;
}

struct subject *subject_new(struct collection *collection, struct tracked *process, uint64_t since_ns)
{
    struct subject *subject = g_new0(struct subject, 1);
    subject->collection = collection;
    subject->process = process;
    subject->window_start_ns = since_ns;
    subject->busy_ns = process_cpu_ns((pid_t)process->image.pid);
    governor_init(&subject->governor, collection->budget.target, collection->options.rate_hz);
    if (collection->options.allocations)
        subject->allocations = allocations_new(collection, process, &subject->costs);
    pace_allocations(subject, monotonic_ns());
    if (!process->forked)
        announce(subject);
    if (collection->options.wall)
        subject->timekeeper = timekeeper_new(collection, process, &subject->costs, since_ns);
    if (collection->options.timeline) {
        subject->pauses = pauses_new(collection, process, &subject->costs);
        /* Most children of a fork are gone before probes could be put in. */
        pauses_set_probed(subject->pauses, !process->forked);
    }
    return subject;
}

void subject_free(struct subject *subject)
{
    if (!subject)
        return;
    timekeeper_free(subject->timekeeper);
    pauses_free(subject->pauses);
    allocations_free(subject->allocations);
    death_clear(&subject->death);
    g_free(subject);
}

static row_id handle_cpu(struct collection *collection, const struct sample_record *sample,
                         const struct observed *observed)
{
    struct stats *stats = &collection->stats;
    stats->counts.samples++;
    stats->counts.truncated += collection->backtrace.truncated;
    stats->counts.losses[LOSS_UNREADABLE] += collection->backtrace.has_unknown;
    return collection_credit_cpu(collection, observed->row, sample->weight, sample->time_ns);
}

static void charge(struct subject *subject, const struct sample_record *sample)
{
    if (sample->header.kind == RECORD_CPU) {
        subject->costs.cpu_ns += sample->cost_ns;
        subject->cpu_records++;
    } else if (sample->header.kind == RECORD_WAIT) {
        subject->costs.wait_ns += sample->cost_ns;
        subject->costs.waits++;
        subject->collection->stats.counts.waits++;
        subject->collection->stats.counts.drawn_waits += sample->weight > 1;
    } else if (sample->header.kind == RECORD_GC) {
        subject->costs.gc_ns += sample->cost_ns;
    }
}

static void handle_sample(struct collection *collection, struct subject *subject, const struct sample_record *sample)
{
    g_auto(Observed) observed = collection_observe_sample(collection, subject ? subject->process : NULL, sample);
    bool is_cpu = sample->header.kind == RECORD_CPU;
    row_id timed_row = is_cpu ? handle_cpu(collection, sample, &observed) : ROW_NONE;
    if (!subject)
        return;
    announce(subject);
    charge(subject, sample);

    if (sample->header.kind == RECORD_ALLOCATION)
        origins_add(collection->origins, sample->stack_key, observed.row);
    else if (sample->header.kind == RECORD_LAST)
        death_add_stack(&subject->death, collection, sample, &observed);
    else if (subject->timekeeper)
        timekeeper_handle_sample(subject->timekeeper, sample, &observed, timed_row);
    if (subject->pauses && is_cpu)
        pauses_handle_cpu_sample(subject->pauses, sample, timed_row);
    if (subject->pauses && sample->header.kind == RECORD_GC)
        pauses_handle_event(subject->pauses, &observed);
}

void subject_handle(struct collection *collection, struct subject *subject, const struct record_header *record)
{
    if (record->kind <= RECORD_GC) {
        handle_sample(collection, subject, (const struct sample_record *)record);
    } else if (subject && record->kind == RECORD_EXIT) {
        death_note_exit(&subject->death, (const struct process_record *)record);
    } else if (subject && subject->pauses && record->kind == RECORD_GC_STEP) {
        pauses_handle_step(subject->pauses, (const struct gc_step_record *)record);
    } else if (subject && subject->allocations && record->kind == RECORD_OBJECT) {
        allocations_handle_object(subject->allocations, (const struct object_record *)record);
    } else if (subject && subject->timekeeper) {
        timekeeper_handle_record(subject->timekeeper, record);
    }
}

static void close_window(struct subject *subject, uint64_t now_ns)
{
    struct stats *stats = &subject->collection->stats;
    stats->counts.bpf_ns += costs_total(&subject->costs) - subject->costs.poll_ns + subject->costs.allocation_ns;
    subject->costs = (struct costs){0};
    subject->cpu_records = 0;
    subject->window_start_ns = now_ns;
}

static void note_governing(struct subject *subject)
{
    struct stats *stats = &subject->collection->stats;
    const struct governor *governor = &subject->governor;
    stats->longest_stride = MAX(stats->longest_stride, governor->pace.stride);
    bool polled = governor->hook_rest_ns > 0;
    stats->polled |= polled;
    stats->gc_probes_rested |= !governor->gc_probes;
    bool rested = subject->allocations && governor->pace.allocations.duty < FULL_DUTY;
    if (!subject->was_governed && (governor->pace.stride > 1 || polled || !governor->gc_probes || rested)) {
        subject->was_governed = true;
        stats->governed_processes++;
    }
}

static void govern(struct subject *subject, struct costs *costs, uint64_t now_ns)
{
    if (subject->timekeeper)
        costs->switches += timekeeper_unhooked_switches(subject->timekeeper, costs->elapsed_ns);
    if (subject->allocations) {
        uint64_t busy_ns = process_cpu_ns((pid_t)subject->process->image.pid);
        costs->busy_ns = busy_ns - MIN(subject->busy_ns, busy_ns);
        subject->busy_ns = busy_ns;
    }
    struct budget *budget = &subject->collection->budget;
    budget_note_process(budget,
                        (double)(costs_total(costs) + costs->allocation_ns) / (double)MAX(costs->elapsed_ns, 1));
    governor_set_target(&subject->governor, budget->target);
    governor_update(&subject->governor, costs);
    close_window(subject, now_ns);
}

/* A thread with no clock would seem to stay for ever where it was first seen. */
static void check_clocks(struct subject *subject)
{
    struct probes *probes = subject->collection->probes;
    uint64_t lost_threads = probes_state(probes)->lost_threads;
    struct process_entry entry;
    if (lost_threads != subject->lost_threads_seen && probes_get_process(probes, subject->process->image.pid, &entry) &&
        entry.notes.lacks_clocks)
        governor_give_up_hook(&subject->governor);
    subject->lost_threads_seen = lost_threads;
}

uint64_t subject_step(struct subject *subject, uint64_t record_cost_ns, uint64_t now_ns)
{
    struct costs costs = subject->costs;
    costs.elapsed_ns = now_ns - MIN(now_ns, subject->window_start_ns);
    costs.cpu_ns += subject->cpu_records * record_cost_ns;
    costs.wait_ns += costs.waits * record_cost_ns;
    double target = subject->governor.target;
    if (costs.elapsed_ns >= GOVERNED_WINDOW_NS ||
        (target > 0 && (double)costs_total(&costs) > target * GOVERNED_WINDOW_NS / 2))
        govern(subject, &costs, now_ns);
    check_clocks(subject);
    uint64_t allocations_due_ns = pace_allocations(subject, now_ns);
    note_governing(subject);
    if (subject->pauses && subject->process->sampled)
        pauses_set_probed(subject->pauses, subject->governor.gc_probes);
    uint64_t poll_due_ns =
        subject->timekeeper ? timekeeper_step(subject->timekeeper, &subject->governor, now_ns) : NEVER_NS;
    return MIN(allocations_due_ns, poll_due_ns);
}

const struct image_id *subject_image(const struct subject *subject)
{
    return &subject->process->image;
}

struct timekeeper *subject_timekeeper(const struct subject *subject)
{
    return subject->timekeeper;
}

/* Even a child with no sample of its own is then worth a mention, and to the agent a profile. */
static void credit_unsampled(struct subject *subject, enum placeholder which, uint64_t ticks, uint64_t now_ns)
{
    if (ticks == 0)
        return;
    announce(subject);
    struct collection *collection = subject->collection;
    collection_credit_cpu(collection, collection_placeholder(collection, subject->process, 0, which), ticks, now_ns);
}

void subject_settle(struct subject *subject, uint64_t now_ns)
{
    struct collection *collection = subject->collection;
    if (subject->timekeeper)
        timekeeper_settle(subject->timekeeper, now_ns);
    if (subject->pauses)
        pauses_settle(subject->pauses);
    if (subject->allocations)
        allocations_settle(subject->allocations);
    close_window(subject, now_ns);

    uint64_t lost = probes_losses_of(collection->probes, &subject->process->image, true);
    credit_unsampled(subject, PLACEHOLDER_LOST, lost, now_ns);
    collection->losses_entered += lost;
    /* Two CPUs can leave the count below zero. */
    credit_unsampled(subject, PLACEHOLDER_SKIPPED, (uint64_t)MAX((int32_t)subject->process->ticks_left, 0), now_ns);
    subject->process->ticks_left = 0;
}

void subject_end(struct subject *subject, uint64_t now_ns)
{
    subject_settle(subject, now_ns);
    death_report(&subject->death, subject->collection, subject->process);
}

void subject_carry(struct subject *subject, const struct profile *earlier)
{
    subject->announced = false;
    if (subject->process->sampled)
        announce(subject);
    if (subject->timekeeper)
        timekeeper_carry(subject->timekeeper, earlier);
    if (subject->pauses)
        pauses_carry(subject->pauses, earlier);
    if (subject->allocations)
        allocations_start_period(subject->allocations);
}
