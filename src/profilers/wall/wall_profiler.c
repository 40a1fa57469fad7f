#include "profilers/wall/wall_profiler.h"

#include "proc/tasks.h"
#include "profilers/wall/clocked_threads.h"
#include "profilers/wall/poller.h"

#define READER_IDLE_NS (10 * SECOND_NS)
#define ADOPTION_SPAN_NS \
    (2 * SECOND_NS) /* long waits may be read for the overhead target of this much time at once \
                     */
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
    struct wall *wall;     /* NULL while all threads are polled */
    struct poller *poller; /* NULL unless some are */
    bool has_shared_threads;
    uint64_t lost_threads_seen;
    uint64_t hook_due_ns; /* after a failure to attach it */

    uint64_t switches; /* while all are polled: the last count, its time, and the rate since the one before */
    uint64_t counted_ns;
    double switches_a_second;
    uint64_t polled_since_ns;

    struct thread_reader *thread_reader;
    uint32_t reader_generation;
    uint64_t surveyed_ns;
};

static pid_t pid_of(const struct wall_process *keeper)
{
    return (pid_t)keeper->process->image.pid;
}

static uint64_t own_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* It is kept between uses, since its memo spares it describing every frame again. */
static struct thread_reader *thread_reader_of(struct wall_process *keeper, uint64_t now_ns)
{
    const struct profiler_context *context = keeper->context;
    if (keeper->reader_generation != symbolizer_generation(context->symbolizer))
        g_clear_pointer(&keeper->thread_reader, thread_reader_free);
    if (!keeper->thread_reader)
        keeper->thread_reader = thread_reader_new(keeper->process->ruby, symbolizer_names(context->symbolizer),
                                                  context->options->frames.max_frames, NULL);
    if (keeper->thread_reader)
        thread_reader_set_tracers(keeper->thread_reader, context->options->tracers);
    keeper->reader_generation = symbolizer_generation(context->symbolizer);
    keeper->surveyed_ns = now_ns;
    return keeper->thread_reader;
}

static void stop_polling(struct wall_process *keeper, uint64_t now_ns)
{
    if (keeper->poller)
        poller_flush(keeper->poller, keeper->thread_reader, now_ns);
    g_clear_pointer(&keeper->poller, poller_free);
}

/* Of the threads that the hook does not serve. */
static void start_polling(struct wall_process *keeper, uint64_t since_ns)
{
    stop_polling(keeper, since_ns);
    keeper->poller = poller_new(keeper->context, keeper->process, keeper->costs, keeper->wall != NULL, since_ns);
    keeper->polled_since_ns = since_ns;
    keeper->counted_ns = 0;
    keeper->switches_a_second = STORM_SWITCHES_A_SECOND;
}

static bool attach_hook(struct wall_process *keeper, uint64_t now_ns)
{
    if (loader_set_hooked(keeper->context->loader, true))
        return true;
    keeper->context->stats->counts.losses[LOSS_SCHEDULER_HOOK]++;
    keeper->hook_due_ns = now_ns + HOOK_RETRY_NS;
    return false;
}

/* With `have_clocks`, every thread has had one since its birth, and none needs to be read. */
static void start_clocked(struct wall_process *keeper, uint64_t since_ns, bool have_clocks)
{
    keeper->wall = wall_new(keeper->context, keeper->process, keeper->costs, since_ns);
    keeper->profiler->hooked++;
    struct thread_reader *thread_reader = have_clocks ? NULL : thread_reader_of(keeper, since_ns);
    g_autoptr(GPtrArray) snapshots = thread_reader ? thread_reader_take_all(thread_reader, NULL) : NULL;
    for (guint index = 0; snapshots && index < snapshots->len; index++)
        keeper->has_shared_threads |= ((const struct thread_snapshot *)snapshots->pdata[index])->shared;
    if (snapshots)
        wall_seed(keeper->wall, snapshots);
    if (keeper->has_shared_threads)
        start_polling(keeper, since_ns);
    else
        g_clear_pointer(&keeper->thread_reader, thread_reader_free);
}

static void *add_process(void *self, struct profiled_process *profiled)
{
    const struct profiler_context *context = profiled->context;
    struct tracked_process *process = profiled->tracked;
    uint64_t since_ns = profiled->since_ns;
    struct wall_process *keeper = g_new(struct wall_process, 1);
    *keeper = (struct wall_process){self, profiled, context, process, .costs = profiled->costs};
    g_hash_table_insert(keeper->profiler->processes, GUINT_TO_POINTER(process->image.pid), keeper);
    /* The child of a polled process has no clock until it has been taken in. */
    const struct stats *stats = context->stats;
    bool any_polled =
        stats->polled || stats->counts.losses[LOSS_THREAD_TABLE] || stats->counts.losses[LOSS_SCHEDULER_HOOK];
    if (attach_hook(keeper, since_ns))
        start_clocked(keeper, since_ns, process->forked && !any_polled);
    else
        start_polling(keeper, since_ns);
    return keeper;
}

static void remove_process(void *state)
{
    struct wall_process *keeper = state;
    g_hash_table_remove(keeper->profiler->processes, GUINT_TO_POINTER(keeper->process->image.pid));
    keeper->profiler->hooked -= keeper->wall != NULL;
    wall_free(keeper->wall);
    poller_free(keeper->poller);
    thread_reader_free(keeper->thread_reader);
    g_free(keeper);
}

static void handle_sample(struct wall_process *keeper, const struct sample_record *sample,
                          const struct symbolized *stack, row_id timed_row)
{
    if (sample->header.kind == RECORD_WAIT) {
        keeper->costs->wait_ns += sample->cost_ns;
        keeper->costs->waits++;
        keeper->context->stats->counts.waits++;
        keeper->context->stats->counts.drawn_waits += sample->weight > 1;
    }
    if (sample->flags & SAMPLE_HAS_SHARED_THREADS) {
        keeper->has_shared_threads = true;
        if (!keeper->poller)
            start_polling(keeper, sample->time_ns);
    }
    if (keeper->wall && sample->header.kind != RECORD_GC)
        wall_handle_sample(keeper->wall, sample, stack, timed_row);
    if (keeper->poller && sample->header.kind == RECORD_CPU)
        poller_note_cpu(keeper->poller, stack);
}

static void take_record(void *state, struct record_event *event)
{
    struct wall_process *keeper = state;
    const struct record_header *record = event->header;
    if (record->kind == RECORD_CPU || record->kind == RECORD_WAIT || record->kind == RECORD_GC)
        handle_sample(keeper, event->sample, event->stack, event->timed_row);
    else if (keeper->wall && record->kind == RECORD_GVL_QUEUE)
        wall_handle_queue(keeper->wall, (const struct queue_record *)record);
    else if (keeper->wall && record->kind == RECORD_THREAD_END)
        wall_handle_thread_end(keeper->wall, (const struct thread_end_record *)record);
}

static void switch_to_polling(struct wall_process *keeper, uint64_t now_ns)
{
    g_autoptr(GArray) entries = loader_drop_threads(keeper->context->loader, &keeper->process->image);
    for (guint index = 0; index < entries->len; index++)
        wall_observe(keeper->wall, &g_array_index(entries, struct thread_entry, index), now_ns);
    wall_flush(keeper->wall, now_ns);
    g_clear_pointer(&keeper->wall, wall_free);
    keeper->profiler->hooked--;
    start_polling(keeper, now_ns);
}

static void switch_to_clocks(struct wall_process *keeper, uint64_t now_ns)
{
    /* CPU samples start clocks too, which stand still while the hook is off. */
    if (keeper->hook_due_ns)
        g_array_unref(loader_drop_threads(keeper->context->loader, &keeper->process->image));
    keeper->hook_due_ns = 0;
    stop_polling(keeper, now_ns);
    start_clocked(keeper, now_ns, false);
}

/* It takes a file for each thread, so the more there are, the less often it is done. */
static void count_switches(struct wall_process *keeper, double target, uint64_t now_ns)
{
    double gap_ns = poller_thread_count(keeper->poller) * COUNTING_NS / (target * COUNTING_SHARE);
    if ((double)(now_ns - MAX(keeper->counted_ns, keeper->polled_since_ns)) <
        MAX(gap_ns, keeper->counted_ns ? (double)SECOND_NS / 2 : 0))
        return;
    uint64_t switches = tasks_switches(pid_of(keeper)) + poller_births(keeper->poller) * SWITCHES_A_BIRTH;
    /* A count that falls has lost threads, and says nothing. */
    if (keeper->counted_ns && switches >= keeper->switches)
        keeper->switches_a_second = (double)(switches - keeper->switches) / seconds_in(now_ns - keeper->counted_ns);
    keeper->switches = switches;
    keeper->counted_ns = now_ns;
}

/* A thread with no clock would seem to stay for ever where it was first seen. */
static void check_clocks(struct wall_process *keeper, struct limits *limits)
{
    struct loader *loader = keeper->context->loader;
    uint64_t lost_threads = loader_state(loader)->lost_threads;
    struct process_entry entry;
    if (lost_threads != keeper->lost_threads_seen && loader_get_process(loader, keeper->process->image.pid, &entry) &&
        entry.notes.lacks_clocks) {
        limits->lacks_clocks = true;
        limits->pace.polled = 1;
        profiled_process_publish_pace(keeper->profiled);
    }
    keeper->lost_threads_seen = lost_threads;
}

/* While the hook cannot be attached it polls, and each second tries again and counts the failure as a loss. */
static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct wall_process *keeper = state;
    struct limits *limits = keeper->profiled->limits;
    check_clocks(keeper, limits);
    if (limits->pace.polled && keeper->wall)
        switch_to_polling(keeper, now_ns);
    else if (!limits->pace.polled && !keeper->wall && now_ns >= keeper->hook_due_ns && attach_hook(keeper, now_ns))
        switch_to_clocks(keeper, now_ns);

    if (keeper->poller && now_ns >= poller_due_ns(keeper->poller))
        poller_poll(keeper->poller, thread_reader_of(keeper, now_ns), limits, now_ns);
    if (limits->hook_rest_ns > 0)
        count_switches(keeper, limits->target, now_ns);
    if (keeper->thread_reader && !keeper->poller && now_ns > keeper->surveyed_ns + READER_IDLE_NS)
        g_clear_pointer(&keeper->thread_reader, thread_reader_free);
    keeper->profiled->unhooked_switches_a_second = keeper->wall ? 0 : keeper->switches_a_second;
    return keeper->poller ? poller_due_ns(keeper->poller) : NEVER_NS;
}

static void adopt_if_orphan(struct wall_process *keeper, const struct thread_entry *entry, uint64_t now_ns)
{
    /* By then the governor is about to turn to polling. */
    double target = keeper->profiled->limits->target;
    if (target > 0 && (double)keeper->costs->adoption_ns > target * ADOPTION_SPAN_NS)
        return;
    uint64_t last_thread = 0;
    bool is_orphan = keeper->wall && wall_is_orphan(keeper->wall, entry, now_ns, &last_thread);
    struct thread_reader *thread_reader = is_orphan ? thread_reader_of(keeper, now_ns) : NULL;
    if (!thread_reader)
        return;
    uint64_t started_ns = own_cpu_ns();
    g_autofree struct thread_snapshot *snapshot =
        thread_reader_take_task(thread_reader, (pid_t)entry->tid, last_thread);
    if (!(snapshot && snapshot->running) && loader_adopt_wait(keeper->context->loader, entry))
        wall_adopt(keeper->wall, entry, snapshot);
    uint64_t cost_ns = own_cpu_ns() - started_ns;
    keeper->costs->poll_ns += cost_ns;
    keeper->costs->adoption_ns += cost_ns;
}

static void observe(struct wall_process *keeper, const struct thread_entry *entry, uint64_t now_ns)
{
    if (keeper->wall)
        wall_observe(keeper->wall, entry, now_ns);
}

static void flush(void *state, uint64_t now_ns)
{
    struct wall_process *keeper = state;
    if (keeper->wall)
        wall_flush(keeper->wall, now_ns);
    if (keeper->poller)
        poller_flush(keeper->poller, keeper->thread_reader, now_ns);
}

static void carry(void *state, const struct profile *earlier)
{
    struct wall_process *keeper = state;
    if (keeper->wall)
        wall_carry(keeper->wall, earlier);
    if (keeper->poller)
        poller_carry(keeper->poller, earlier);
}

/* Drains the ring, and then shows each process its threads' clocks as they were just before. In that order no clock can
 * speak of a wait whose stack has not come yet. */
static void visit_threads(struct wall_profiler *profiler, uint64_t now_ns,
                          void (*visit)(struct wall_process *, const struct thread_entry *, uint64_t))
{
    struct loader *loader = profiler->context->loader;
    g_autoptr(GArray) entries = loader_threads(loader);
    profiler->context->drain(profiler->context->recorder);
    for (guint index = 0; index < entries->len; index++) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        struct wall_process *keeper = g_hash_table_lookup(profiler->processes, GUINT_TO_POINTER(entry->image.pid));
        struct process_entry process;
        if (keeper && keeper->process->image.born_ns == entry->image.born_ns)
            visit(keeper, entry, now_ns);
        /* A thread that executes a program takes its process's id, and leaves a clock under its own. */
        else if (!loader_get_process(loader, entry->image.pid, &process) ||
                 process.image.born_ns != entry->image.born_ns)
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
        visit_threads(profiler, now_ns, adopt_if_orphan);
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
