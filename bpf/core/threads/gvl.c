/* See gvl.h. */
#include "core/threads/gvl.h"
#include "core/ring.h"
#include "core/tasks.h"

int gvl_add_waiter(walk_ref ref, uint64_t thread);
int gvl_try_backfilling(walk_ref ref, uint32_t position);

static __always_inline struct thread_entry *entry_of(walk_ref ref, struct walk *walk, uint64_t thread)
{
    uint32_t tid = (uint32_t)walk_recall(ref, gvl_tid_key(walk, thread));
    struct thread_entry *entry = bpf_map_lookup_elem(&threads, &tid);
    return entry && entry->image.born_ns == walk->sample.header.image.born_ns ? entry : NULL;
}

static __always_inline bool needs_backfill(const struct thread_entry *entry, uint64_t now_ns)
{
    if (entry->clock.phase != PHASE_SKIPPED || now_ns < entry->clock.phase_start_ns + settings.gvl_backfill_ns)
        return false;
    const uint32_t *number = bpf_map_lookup_elem(&backfilled, &entry->tid);
    return !number || *number != entry->clock.switches;
}

/* Gives whether its wait is to be backfilled. */
__noinline int gvl_add_waiter(walk_ref ref, uint64_t thread)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct thread_entry *entry = entry_of(ref, walk, thread);
    uint64_t position = walk->gvl.queue.count;
    OPAQUE(position);
    if (position >= QUEUE_MAX_WAITERS)
        return 0;
    walk->gvl.queue.waiters[position].thread = thread;
    walk->gvl.queue.waiters[position].switches = entry ? entry->clock.switches : 0;
    walk->gvl.queue.count++;
    return entry && needs_backfill(entry, walk->sample.time_ns);
}

/* Gives whether any wait is to be backfilled. */
__noinline int gvl_send_queue(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk || !layout_has(walk->build.layout.gvl_queue))
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    struct queue_record *queue = &walk->gvl.queue;

    queue->count = 0;
    walk->gvl.backfills_due = 0;
    walk->gvl.holder = walk->thread.address;
    uint64_t head = gvl_of(walk) + layout->gvl_queue;
    uint64_t node = peek(walk, head);
    for (uint32_t step = 0; step < QUEUE_MAX_WAITERS && node && node != head; step++) {
        walk->gvl.backfills_due += (uint32_t)gvl_add_waiter(ref, node - layout->thread_queue_node);
        node = peek(walk, node);
    }
    if (queue->count == 0)
        return 0;

    queue->header = walk->sample.header;
    queue->header.kind = RECORD_GVL_QUEUE;
    queue->weight = walk->sample.weight;
    uint64_t size = offsetof(struct queue_record, waiters) + queue->count * sizeof(queue->waiters[0]);
    OPAQUE(size);
    return size <= sizeof(*queue) && ring_send(queue, size, false) && walk->gvl.backfills_due;
}

__noinline int gvl_try_backfilling(walk_ref ref, uint32_t position)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    uint64_t index = position;
    OPAQUE(index);
    uint64_t thread = walk->gvl.queue.waiters[index % QUEUE_MAX_WAITERS].thread;
    const struct thread_entry *entry = entry_of(ref, walk, thread);
    if (!entry || !needs_backfill(entry, walk->sample.time_ns))
        return 0;

    struct sample_record *sample = &walk->sample;
    sample->header.kind = RECORD_WAIT;
    sample->header.tid = entry->tid;
    sample->time_ns = clock_now();
    sample->weight = 1;
    sample->flags = 0;
    sample->gc.phase = GC_IDLE;
    sample->clock = entry->clock;
    sample->wait = (struct wait_facts){.gvl_holder = walk->gvl.holder,
                                       .flags = WAIT_SEEN_IN_QUEUE,
                                       .syscall = NO_SYSCALL,
                                       .descriptor = NO_DESCRIPTOR};
    if (!walk_load_thread(ref, thread))
        return 0;
    sample->thread_key = walk_thread_key(ref);
    return 1;
}

__noinline int gvl_backfill_next(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    for (uint32_t position = 0; walk && position < QUEUE_MAX_WAITERS && position < walk->gvl.queue.count; position++)
        if (gvl_try_backfilling(ref, position))
            return 1;
    return 0;
}

__noinline int gvl_send_backfilled(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    return walk && sample_send(ref) &&
           add_entry(&backfilled, &walk->sample.header.tid, &walk->sample.clock.switches, BPF_ANY, &state.lost_threads);
}
