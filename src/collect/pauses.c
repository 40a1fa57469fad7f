#include "collect/pauses.h"

#include "ruby/gc_sites.h"

#define FIRST_RETRY_NS (250 * MILLISECOND_NS)
#define LONGEST_RETRY_NS (60 * SECOND_NS)

enum {
    TRAP_NS = 3000, /* a breakpoint, the program, and a single step; the program cannot time the traps around it */
    MAX_PROBED_PROCESSES = 64, /* each takes two descriptors for each site */
};

struct pauses {
    struct collection *collection;
    struct tracked *process;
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

struct pauses *pauses_new(struct collection *collection, struct tracked *process, struct costs *costs)
{
    struct pauses *pauses = g_new(struct pauses, 1);
    *pauses = (struct pauses){.collection = collection, .process = process, .costs = costs, .row = ROW_NONE};
    return pauses;
}

void pauses_free(struct pauses *pauses)
{
    if (!pauses)
        return;
    pauses_set_probed(pauses, false);
    g_free(pauses);
}

void pauses_set_probed(struct pauses *pauses, bool probed)
{
    struct collection *collection = pauses->collection;
    if (!probed && pauses->uprobes) {
        probes_detach(collection->probes, g_steal_pointer(&pauses->uprobes));
        pauses->probed_until_ns = monotonic_ns();
        collection->probed_processes--;
    }
    if (!probed || pauses->uprobes || collection->probed_processes >= MAX_PROBED_PROCESSES ||
        !probes_can_attach(collection->probes) || monotonic_ns() < pauses->next_attempt_ns)
        return;

    struct ruby_binary *binary = ruby_process_binary(pauses->process->ruby);
    pauses->uprobes = probes_attach(collection->probes, UPROBE_GC_FLAG, (pid_t)pauses->process->image.pid,
                                    elf_file_descriptor(binary->file), gc_sites_of(binary));
    if (pauses->uprobes) {
        pauses->probed_from_ns = monotonic_ns();
        pauses->probed_until_ns = NEVER_NS;
        collection->probed_processes++;
    } else {
        /* A lack of descriptors or memory may pass. A failure that lasts is tried ever more rarely. */
        pauses->retry_gap_ns = MIN(MAX(2 * pauses->retry_gap_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
        pauses->next_attempt_ns = monotonic_ns() + pauses->retry_gap_ns;
    }
}

void pauses_settle(struct pauses *pauses)
{
    if (pauses->length_ns == 0)
        return;
    struct ledger *ledger = pauses->collection->ledger;
    const struct ruby_layout *layout = &ruby_process_binary(pauses->process->ruby)->build.layout;
    row_id row = ledger_retype_gc(ledger, pauses->row, gc_labels_of(layout, pauses->last_step.gc).type);
    ledger_credit(ledger, ledger_at(ledger, row, pauses->last_step.end_ns), VALUE_TIMELINE, pauses->length_ns);
    pauses->length_ns = 0;
}

void pauses_handle_event(struct pauses *pauses, const struct observed *observed)
{
    pauses_settle(pauses);
    pauses->row = observed->row;
}

void pauses_handle_step(struct pauses *pauses, const struct gc_step_record *step)
{
    pauses->costs->gc_ns += (uint64_t)step->traps * TRAP_NS;
    /* While the probes are going in or coming out, those that are there may miss a pause's start or its end. */
    if (step->end_ns - step->pause_ns < pauses->probed_from_ns || step->end_ns >= pauses->probed_until_ns)
        return;
    pauses->length_ns += step->pause_ns;
    pauses->last_step = *step;
}

void pauses_handle_cpu_sample(struct pauses *pauses, const struct sample_record *sample, row_id timed_row)
{
    if (sample->gc.phase == GC_IDLE ||
        (sample->time_ns >= pauses->probed_from_ns && sample->time_ns < pauses->probed_until_ns))
        return;
    ledger_credit(pauses->collection->ledger, timed_row, VALUE_TIMELINE, sample->weight * pauses->collection->tick_ns);
    pauses->collection->stats.counts.sampled_pauses++;
}

void pauses_carry(struct pauses *pauses, const struct profile *earlier)
{
    pauses->row = ledger_carry(pauses->collection->ledger, earlier, pauses->row);
}
