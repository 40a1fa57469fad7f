#include "profilers/wall/wall_profiler.h"

#include "profilers/wall/clocked_threads.h"
#include "profilers/wall/fiber_poller.h"
#include "profilers/wall/poller.h"

#define READER_IDLE_NS (10 * SECOND_NS)
#define BACKFILL_SPAN_NS (2 * SECOND_NS) /* one window of backfills may cost the target of this much time */
#define HOOK_RETRY_NS SECOND_NS

enum {
    SEARCHES_AFTER_SKIPPING = 2, /* a wait that is skipped at one search may be long only by the next */
};

struct wall_profiler {
    const struct profiler_context *context;
    GHashTable *processes; /* pid → struct wall_process, borrowed */
    guint hooked;          /* how many of them have clocks */
    uint64_t next_search_ns;
    uint32_t searches_due;
    uint64_t request_search_ns; /* of one more, halfway to the next, among the threads that are in requests; or 0 */
};

struct wall_process {
    struct wall_profiler *profiler;
    struct profiled_process *profiled;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct clocked_threads *clocked; /* NULL while all threads are polled */
    struct poller *poller;           /* NULL unless some are */
    struct fiber_poller *fibers;     /* NULL until a fiber scheduler is seen */
    struct request_watch *requests;
    bool has_shared_threads;
    uint64_t lost_threads_seen;
    uint64_t hook_due_ns; /* after a failure to attach it */

    struct thread_reader *thread_reader;
    uint32_t reader_generation;
    uint64_t reader_used_ns;
};

/* It is kept between uses, so that its frame cache stays warm. */
static struct thread_reader *thread_reader_of(struct wall_process *wall, uint64_t now_ns)
{
    const struct profiler_context *context = wall->context;
    if (wall->reader_generation != context->names_generation)
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
    if (!wall->thread_reader)
        wall->thread_reader =
            thread_reader_new(wall->process->ruby, context->names, context->options->frames.max_frames,
                              context->options->tracers, label_rules_program(context->options->label_rules), NULL);
    if (wall->thread_reader)
        thread_reader_set_peer_finder(wall->thread_reader, (struct peer_finder){loader_find_peer, context->loader});
    wall->reader_generation = context->names_generation;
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
    wall->poller = poller_new(wall->profiled, wall->requests, wall->clocked != NULL, since_ns);
}

static void note_scheduler(struct wall_process *wall, uint64_t seen_ns)
{
    if (wall->fibers)
        fiber_poller_note_scheduler(wall->fibers, seen_ns);
    else
        wall->fibers = fiber_poller_new(wall->profiled, wall->requests, seen_ns);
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
    for (guint index = 0; snapshots && index < snapshots->len; index++) {
        const struct thread_snapshot *snapshot = snapshots->pdata[index];
        wall->has_shared_threads |= snapshot->shared;
        if (snapshot->has_scheduler)
            note_scheduler(wall, since_ns);
    }
    if (snapshots)
        clocked_seed(wall->clocked, snapshots);
    if (wall->has_shared_threads)
        start_polling(wall, since_ns);
    else if (!wall->fibers)
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
}

static void *add_process(void *self, struct profiled_process *profiled)
{
    const struct profiler_context *context = profiled->context;
    struct tracked_process *process = profiled->tracked;
    uint64_t since_ns = profiled->since_ns;
    struct wall_process *wall = g_new(struct wall_process, 1);
    *wall = (struct wall_process){self, profiled, context, .process = process, .requests = request_watch_new(profiled)};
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
    fiber_poller_free(wall->fibers);
    request_watch_free(wall->requests);
    thread_reader_free(wall->thread_reader);
    g_free(wall);
}

static void take_record(void *state, struct record_event *event)
{
    struct wall_process *wall = state;
    const struct sample_record *sample = event->sample;
    uint32_t kind = event->header->kind;
    if (kind == RECORD_WAIT) {
        wall->profiled->costs.wait_ns += sample->cost_ns;
        wall->profiled->costs.waits++;
        wall->context->stats->counts.waits++;
        wall->context->stats->counts.drawn_waits += sample->weight > 1;
    }
    if ((kind == RECORD_CPU || kind == RECORD_WAIT || kind == RECORD_GC) &&
        (sample->flags & SAMPLE_HAS_SHARED_THREADS)) {
        wall->has_shared_threads = true;
        if (!wall->poller)
            start_polling(wall, sample->time_ns);
    }
    if (sample && (sample->flags & SAMPLE_HAS_SCHEDULER))
        note_scheduler(wall, sample->time_ns);
    if (wall->clocked)
        clocked_take_record(wall->clocked, event);
    if (wall->poller && kind == RECORD_CPU)
        poller_note_cpu(wall->poller, event);
    if (sample)
        request_watch_note_sample(wall->requests, sample, event->stack->request);
}

static void switch_to_polling(struct wall_process *wall, uint64_t now_ns)
{
    g_autoptr(GArray) entries = loader_drop_threads(wall->context->loader, &wall->process->image);
    double switches_a_second = 0;
    for (guint index = 0; index < entries->len; index++) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        clocked_observe(wall->clocked, entry, now_ns);
        request_watch_adopt(wall->requests, &entry->request, now_ns);
        if (now_ns > entry->clock.born_ns)
            switches_a_second += entry->clock.switches / seconds_in(now_ns - entry->clock.born_ns);
    }
    clocked_flush(wall->clocked, now_ns);
    g_clear_pointer(&wall->clocked, clocked_free);
    wall->profiler->hooked--;
    start_polling(wall, now_ns);
    poller_follow_clocks(wall->poller, switches_a_second);
}

static void switch_to_clocks(struct wall_process *wall, uint64_t now_ns)
{
    /* CPU samples start clocks too, which stand still while the hook is off. */
    if (wall->hook_due_ns)
        g_array_unref(loader_drop_threads(wall->context->loader, &wall->process->image));
    wall->hook_due_ns = 0;
    stop_polling(wall, now_ns);
    if (!wall->fibers)
        request_watch_look(wall->requests, NULL, now_ns);
    start_clocked(wall, now_ns, false);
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

    bool watches = wall->poller || wall->fibers;
    if (watches && now_ns >= request_watch_due_ns(wall->requests))
        request_watch_look(wall->requests, thread_reader_of(wall, now_ns), now_ns);
    if (wall->poller && now_ns >= poller_due_ns(wall->poller))
        poller_poll(wall->poller, thread_reader_of(wall, now_ns), now_ns);
    if (wall->fibers && now_ns >= fiber_poller_due_ns(wall->fibers))
        fiber_poller_poll(wall->fibers, thread_reader_of(wall, now_ns), now_ns);
    if (wall->thread_reader && !wall->poller && now_ns > wall->reader_used_ns + READER_IDLE_NS)
        g_clear_pointer(&wall->thread_reader, thread_reader_free);
    wall->profiled->unhooked_switches_a_second = wall->clocked ? 0 : poller_switches_a_second(wall->poller, now_ns);
    uint64_t due_ns = watches ? request_watch_due_ns(wall->requests) : NEVER_NS;
    due_ns = wall->fibers ? MIN(fiber_poller_due_ns(wall->fibers), due_ns) : due_ns;
    return wall->poller ? MIN(poller_due_ns(wall->poller), due_ns) : due_ns;
}

static void backfill_wait(struct wall_process *wall, const struct thread_entry *entry, uint64_t now_ns)
{
    /* Beyond this cost the governor turns to polling at its next window. */
    double target = wall->profiled->limits->target;
    if (target > 0 && (double)wall->profiled->costs.backfill_ns > target * BACKFILL_SPAN_NS)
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
    wall->profiled->costs.poll_ns += cost_ns;
    wall->profiled->costs.backfill_ns += cost_ns;
}

static void search_thread(struct wall_process *wall, const struct thread_entry *entry, uint64_t now_ns)
{
    if (entry->request.mark.kind != MARK_NONE)
        wall->profiler->request_search_ns = now_ns + DRAIN_INTERVAL_NS / 2;
    backfill_wait(wall, entry, now_ns);
}

/* A slow request may be one wait, and nothing else. */
static void search_request(struct wall_process *wall, const struct thread_entry *entry, uint64_t now_ns)
{
    if (entry->request.object && now_ns >= entry->clock.phase_start_ns + LONG_REQUEST_NS)
        backfill_wait(wall, entry, now_ns);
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
    if (wall->fibers)
        fiber_poller_flush(wall->fibers, now_ns);
}

static void carry(void *state, const struct profile *earlier)
{
    struct wall_process *wall = state;
    if (wall->clocked)
        clocked_carry(wall->clocked, earlier);
    if (wall->poller)
        poller_carry(wall->poller, earlier);
    if (wall->fibers)
        fiber_poller_carry(wall->fibers, earlier);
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

static uint64_t next_search_of(const struct wall_profiler *profiler)
{
    return profiler->request_search_ns ? profiler->request_search_ns : profiler->next_search_ns;
}

static uint64_t tick(void *self, uint64_t now_ns)
{
    struct wall_profiler *profiler = self;
    struct loader *loader = profiler->context->loader;
    /* Even a hook that returns at once is too dear for a process that has been put on polling. */
    if (profiler->hooked == 0 && g_hash_table_size(profiler->processes) > 0)
        loader_set_hooked(loader, false);
    if (profiler->request_search_ns && now_ns >= profiler->request_search_ns) {
        profiler->request_search_ns = 0;
        visit_threads(profiler, now_ns, search_request);
    }
    if (now_ns < profiler->next_search_ns)
        return next_search_of(profiler);
    profiler->next_search_ns = now_ns + DRAIN_INTERVAL_NS;
    if (__atomic_exchange_n(&loader_state(loader)->skipped_waits, 0, __ATOMIC_RELAXED))
        profiler->searches_due = SEARCHES_AFTER_SKIPPING;
    if (profiler->searches_due > 0) {
        profiler->searches_due--;
        visit_threads(profiler, now_ns, search_thread);
    }
    return next_search_of(profiler);
}

static void before_flush(void *self, uint64_t now_ns)
{
    visit_threads(self, now_ns, observe);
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
