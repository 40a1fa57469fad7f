#include "profilers/wall/wall_profiler.h"

#include "proc/tasks.h"
#include "profilers/wall/clocked_threads.h"
#include "profilers/wall/poller.h"

#define READER_IDLE_NS (10 * SECOND_NS)
#define BACKFILL_SPAN_NS (2 * SECOND_NS) /* one window of backfills may cost the target of this much time */
#define HOOK_RETRY_NS SECOND_NS
#define COUNTING_SHARE 0.05         /* of the overhead target, for counting the switches of a polled process */
#define COUNTING_NS 10000.0         /* what that takes for each thread */
#define STORM_SWITCHES_A_SECOND 1e6 /* assumed until they have been counted */

enum {
    SEARCHES_AFTER_SKIPPING = 2, /* a wait that is skipped at one search may be long only by the next */
    SWITCHES_A_BIRTH = 8,        /* assumed, since /proc forgets the switches of a thread that has ended */
};

struct wall_profiler {
    const struct profiler_context *context;
    GHashTable *processes; /* pid → struct wall_process, borrowed */
    guint hooked;          /* how many of them have clocks */
    uint64_t next_search_ns;
    uint32_t searches_due;
};

struct wall_process {
    struct wall_profiler *profiler;
    struct profiled_process *profiled;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct costs *costs;
    struct clocked_threads *clocked; /* NULL while all threads are polled */
    struct poller *poller;           /* NULL unless some are */
    bool has_shared_threads;
    uint64_t lost_threads_seen;
    uint64_t hook_due_ns; /* after a failure to attach it */

    uint64_t switches; /* while all are polled: the last count, its time, and the rate since the one before */
    uint64_t counted_ns;
    double switches_a_second;
    uint64_t polled_since_ns;

    struct thread_reader *thread_reader;
    uint32_t reader_generation;
    uint64_t reader_used_ns;
};

/* It is kept between uses, so that its frame cache stays warm. */
static struct thread_reader *thread_reader_of(struct wall_process *wall, uint64_t now_ns)
{
    const struct profiler_context *context = wall->context;
    if (wall->reader_generation != symbolizer_generation(context->symbolizer))
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
    if (!wall->thread_reader)
        wall->thread_reader = thread_reader_new(wall->process->ruby, symbolizer_names(context->symbolizer),
                                                context->options->frames.max_frames, NULL);
    if (wall->thread_reader)
        thread_reader_set_tracers(wall->thread_reader, context->options->tracers);
    wall->reader_generation = symbolizer_generation(context->symbolizer);
    wall->reader_used_ns = now_ns;
    return wall->thread_reader;
}

static void stop_polling(struct wall_process *wall, uint64_t now_ns)
{
    if (wall->poller)
        poller_flush(wall->poller, wall->thread_reader, now_ns);
    g_clear_pointer(&wall->poller, poller_free);
}

/* Of the threads that the hook does not serve. */
static void start_polling(struct wall_process *wall, uint64_t since_ns)
{
    stop_polling(wall, since_ns);
    wall->poller = poller_new(wall->profiled, wall->clocked != NULL, since_ns);
    wall->polled_since_ns = since_ns;
    wall->counted_ns = 0;
    wall->switches_a_second = STORM_SWITCHES_A_SECOND;
}

static bool attach_hook(struct wall_process *wall, uint64_t now_ns)
{
    if (loader_set_hooked(wall->context->loader, true))
        return true;
    wall->context->stats->counts.losses[LOSS_SCHEDULER_HOOK]++;
    wall->hook_due_ns = now_ns + HOOK_RETRY_NS;
    return false;
}

/* With `have_clocks`, every thread has had one since its birth, and none needs to be read. */
static void start_clocked(struct wall_process *wall, uint64_t since_ns, bool have_clocks)
{
    wall->clocked = clocked_new(wall->profiled, since_ns);
    wall->profiler->hooked++;
    struct thread_reader *thread_reader = have_clocks ? NULL : thread_reader_of(wall, since_ns);
    g_autoptr(GPtrArray) snapshots = thread_reader ? thread_reader_take_all(thread_reader, NULL) : NULL;
    for (guint index = 0; snapshots && index < snapshots->len; index++)
        wall->has_shared_threads |= ((const struct thread_snapshot *)snapshots->pdata[index])->shared;
    if (snapshots)
        clocked_seed(wall->clocked, snapshots);
    if (wall->has_shared_threads)
        start_polling(wall, since_ns);
    else
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
}

static void *add_process(void *self, struct profiled_process *profiled)
{
    const struct profiler_context *context = profiled->context;
    struct tracked_process *process = profiled->tracked;
    uint64_t since_ns = profiled->since_ns;
    struct wall_process *wall = g_new(struct wall_process, 1);
    *wall = (struct wall_process){self, profiled, context, process, .costs = profiled->costs};
    g_hash_table_insert(wall->profiler->processes, GUINT_TO_POINTER(process->image.pid), wall);
    /* The child of a polled process has no clock until it has been taken in. */
    const struct stats *stats = context->stats;
    bool any_polled =
        stats->polled || stats->counts.losses[LOSS_THREAD_TABLE] || stats->counts.losses[LOSS_SCHEDULER_HOOK];
    if (attach_hook(wall, since_ns))
        start_clocked(wall, since_ns, process->forked && !any_polled);
    else
        start_polling(wall, since_ns);
    return wall;
}

static void remove_process(void *state)
{
    struct wall_process *wall = state;
    g_hash_table_remove(wall->profiler->processes, GUINT_TO_POINTER(wall->process->image.pid));
    wall->profiler->hooked -= wall->clocked != NULL;
    clocked_free(wall->clocked);
    poller_free(wall->poller);
    thread_reader_free(wall->thread_reader);
    g_free(wall);
}

static void handle_sample(struct wall_process *wall, const struct sample_record *sample, const struct symbolized *stack,
                          row_id timed_row)
{
    if (sample->header.kind == RECORD_WAIT) {
        wall->costs->wait_ns += sample->cost_ns;
        wall->costs->waits++;
        wall->context->stats->counts.waits++;
        wall->context->stats->counts.drawn_waits += sample->weight > 1;
    }
    if (sample->flags & SAMPLE_HAS_SHARED_THREADS) {
        wall->has_shared_threads = true;
        if (!wall->poller)
            start_polling(wall, sample->time_ns);
    }
    if (wall->clocked && sample->header.kind != RECORD_GC)
        clocked_handle_sample(wall->clocked, sample, stack, timed_row);
    if (wall->poller && sample->header.kind == RECORD_CPU)
        poller_note_cpu(wall->poller, stack);
}

static void take_record(void *state, struct record_event *event)
{
    struct wall_process *wall = state;
    const struct record_header *record = event->header;
    if (record->kind == RECORD_CPU || record->kind == RECORD_WAIT || record->kind == RECORD_GC)
        handle_sample(wall, event->sample, event->stack, event->timed_row);
    else if (wall->clocked && record->kind == RECORD_GVL_QUEUE)
        clocked_handle_queue(wall->clocked, (const struct queue_record *)record);
    else if (wall->clocked && record->kind == RECORD_THREAD_END)
        clocked_handle_thread_end(wall->clocked, (const struct thread_end_record *)record);
}

static void switch_to_polling(struct wall_process *wall, uint64_t now_ns)
{
    g_autoptr(GArray) entries = loader_drop_threads(wall->context->loader, &wall->process->image);
    for (guint index = 0; index < entries->len; index++)
        clocked_observe(wall->clocked, &g_array_index(entries, struct thread_entry, index), now_ns);
    clocked_flush(wall->clocked, now_ns);
    g_clear_pointer(&wall->clocked, clocked_free);
    wall->profiler->hooked--;
    start_polling(wall, now_ns);
}

static void switch_to_clocks(struct wall_process *wall, uint64_t now_ns)
{
    /* CPU samples start clocks too, which stand still while the hook is off. */
    if (wall->hook_due_ns)
        g_array_unref(loader_drop_threads(wall->context->loader, &wall->process->image));
    wall->hook_due_ns = 0;
    stop_polling(wall, now_ns);
    start_clocked(wall, now_ns, false);
}

/* It takes a file for each thread, so the more there are, the less often it is done. */
static void count_switches(struct wall_process *wall, double target, uint64_t now_ns)
{
    double gap_ns = poller_thread_count(wall->poller) * COUNTING_NS / (target * COUNTING_SHARE);
    if ((double)(now_ns - MAX(wall->counted_ns, wall->polled_since_ns)) <
        MAX(gap_ns, wall->counted_ns ? (double)SECOND_NS / 2 : 0))
        return;
    uint64_t switches =
        tasks_switches((pid_t)wall->process->image.pid) + poller_births(wall->poller) * SWITCHES_A_BIRTH;
    /* A count that falls has lost threads, and says nothing. */
    if (wall->counted_ns && switches >= wall->switches)
        wall->switches_a_second = (double)(switches - wall->switches) / seconds_in(now_ns - wall->counted_ns);
    wall->switches = switches;
    wall->counted_ns = now_ns;
}

/* A thread with no clock would seem to stay for ever where it was first seen. */
static void check_clocks(struct wall_process *wall, struct limits *limits)
{
    struct loader *loader = wall->context->loader;
    uint64_t lost_threads = loader_state(loader)->lost_threads;
    struct process_entry entry;
    if (lost_threads != wall->lost_threads_seen && loader_get_process(loader, wall->process->image.pid, &entry) &&
        entry.notes.lacks_clocks) {
        limits->lacks_clocks = true;
        limits->pace.polled = 1;
        profiled_process_publish_pace(wall->profiled);
    }
    wall->lost_threads_seen = lost_threads;
}

/* While the hook cannot be attached it polls, and each second tries again and counts the failure as a loss. */
static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct wall_process *wall = state;
    struct limits *limits = wall->profiled->limits;
    check_clocks(wall, limits);
    if (limits->pace.polled && wall->clocked)
        switch_to_polling(wall, now_ns);
    else if (!limits->pace.polled && !wall->clocked && now_ns >= wall->hook_due_ns && attach_hook(wall, now_ns))
        switch_to_clocks(wall, now_ns);

    if (wall->poller && now_ns >= poller_due_ns(wall->poller))
        poller_poll(wall->poller, thread_reader_of(wall, now_ns), limits, now_ns);
    if (limits->hook_rest_ns > 0)
        count_switches(wall, limits->target, now_ns);
    if (wall->thread_reader && !wall->poller && now_ns > wall->reader_used_ns + READER_IDLE_NS)
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
    wall->profiled->unhooked_switches_a_second = wall->clocked ? 0 : wall->switches_a_second;
    return wall->poller ? poller_due_ns(wall->poller) : NEVER_NS;
}

static void backfill_wait(struct wall_process *wall, const struct thread_entry *entry, uint64_t now_ns)
{
    /* Beyond this cost the governor turns to polling at its next window. */
    double target = wall->profiled->limits->target;
    if (target > 0 && (double)wall->costs->backfill_ns > target * BACKFILL_SPAN_NS)
        return;
    uint64_t last_thread = 0;
    bool needed = wall->clocked && clocked_needs_backfill(wall->clocked, entry, now_ns, &last_thread);
    struct thread_reader *thread_reader = needed ? thread_reader_of(wall, now_ns) : NULL;
    if (!thread_reader)
        return;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autofree struct thread_snapshot *snapshot =
        thread_reader_take_task(thread_reader, (pid_t)entry->tid, last_thread);
    if (!(snapshot && snapshot->running) && loader_backfill_wait(wall->context->loader, entry))
        clocked_backfill(wall->clocked, entry, snapshot);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    wall->costs->poll_ns += cost_ns;
    wall->costs->backfill_ns += cost_ns;
}

static void observe(struct wall_process *wall, const struct thread_entry *entry, uint64_t now_ns)
{
    if (wall->clocked)
        clocked_observe(wall->clocked, entry, now_ns);
}

static void flush(void *state, uint64_t now_ns)
{
    struct wall_process *wall = state;
    if (wall->clocked)
        clocked_flush(wall->clocked, now_ns);
    if (wall->poller)
        poller_flush(wall->poller, wall->thread_reader, now_ns);
}

static void carry(void *state, const struct profile *earlier)
{
    struct wall_process *wall = state;
    if (wall->clocked)
        clocked_carry(wall->clocked, earlier);
    if (wall->poller)
        poller_carry(wall->poller, earlier);
}

/* Drains the ring, and then shows each process its threads' clocks as they were just before. In that order the stack of
 * every wait in a clock has already come. */
static void visit_threads(struct wall_profiler *profiler, uint64_t now_ns,
                          void (*visit)(struct wall_process *, const struct thread_entry *, uint64_t))
{
    struct loader *loader = profiler->context->loader;
    g_autoptr(GArray) entries = loader_threads(loader);
    profiler->context->drain(profiler->context->recorder);
    for (guint index = 0; index < entries->len; index++) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        struct wall_process *wall = g_hash_table_lookup(profiler->processes, GUINT_TO_POINTER(entry->image.pid));
        struct process_entry process;
        if (wall && same_image(&wall->process->image, &entry->image))
            visit(wall, entry, now_ns);
        /* A thread that executes a program takes its process's id, and leaves a clock under its own. */
        else if (!loader_get_image(loader, &entry->image, &process))
            loader_drop_thread(loader, entry->tid);
    }
}

static uint64_t tick(void *self, uint64_t now_ns)
{
    struct wall_profiler *profiler = self;
    struct loader *loader = profiler->context->loader;
    /* Even a hook that returns at once is too dear for a process that has been put on polling. */
    if (profiler->hooked == 0 && g_hash_table_size(profiler->processes) > 0)
        loader_set_hooked(loader, false);
    if (now_ns < profiler->next_search_ns)
        return profiler->next_search_ns;
    profiler->next_search_ns = now_ns + DRAIN_INTERVAL_NS;
    if (__atomic_exchange_n(&loader_state(loader)->skipped_waits, 0, __ATOMIC_RELAXED))
        profiler->searches_due = SEARCHES_AFTER_SKIPPING;
    if (profiler->searches_due > 0) {
        profiler->searches_due--;
        visit_threads(profiler, now_ns, backfill_wait);
    }
    return profiler->next_search_ns;
}

static void before_flush(void *self, uint64_t now_ns)
{
    visit_threads(self, now_ns, observe);
}

static bool is_wanted(const struct recording_options *options)
{
    return options->wall;
}

static void *start(const struct profiler_context *context)
{
    return g_memdup2(&(struct wall_profiler){context, .processes = g_hash_table_new(NULL, NULL)},
                     sizeof(struct wall_profiler));
}

static void stop(void *self)
{
    g_hash_table_unref(((struct wall_profiler *)self)->processes);
    g_free(self);
}

const struct profiler WALL_PROFILER = {
    .is_wanted = is_wanted,
    .start = start,
    .tick = tick,
    .before_flush = before_flush,
    .stop = stop,
    .add_process = add_process,
    .take_record = take_record,
    .tick_process = tick_process,
    .flush = flush,
    .carry = carry,
    .remove_process = remove_process,
};
