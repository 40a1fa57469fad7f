#include "profilers/wall/clocked_threads.h"

#include "profilers/wall/thread_time.h"

struct native_thread {
    struct thread_time *thread_time;
    uint64_t ruby_thread; /* that it runs, or 0 */
    char *name;
    char *waited_as;  /* its name at its last wait; NULL if the Ruby thread has had none */
    uint64_t hook_ns; /* of its clock, as last charged */
    uint32_t switches;
    uint64_t sampled_ns;   /* on a CPU, last */
    uint64_t preempted_ns; /* between that sample and the one before */
    uint64_t sighted_ns;   /* in the GVL's queue, last, and in which of its waits */
    uint32_t sighted_wait;
    bool seeded_running;
    bool has_clock;
    bool has_entry; /* in the kernel, as seen since the last flush */
};

struct clocked_threads {
    struct thread_time_options options;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct costs *costs;
    uint64_t since_ns;
    GHashTable *short_threads; /* by `waited_as` */
    GHashTable *by_tid;
    GHashTable *by_ruby_thread; /* borrows from by_tid */
};

static void free_thread(gpointer data)
{
    struct native_thread *thread = data;
    thread_time_free(thread->thread_time);
    g_free(thread->name);
    g_free(thread->waited_as);
    g_free(thread);
}

static void free_short_threads(gpointer data)
{
    struct short_threads *alike = data;
    time_pool_clear(&alike->skipped);
    time_pool_clear(&alike->running);
    time_pool_clear(&alike->preempted);
    g_free(alike);
}

struct clocked_threads *clocked_new(struct profiled_process *process, uint64_t since_ns)
{
    const struct profiler_context *context = process->context;
    struct clocked_threads *threads = g_new(struct clocked_threads, 1);
    *threads = (struct clocked_threads){
        .options = {context->tick_ns, gvl_backfill_ns(context->options), DRAIN_INTERVAL_NS},
        .context = context,
        .process = process->tracked,
        .costs = &process->costs,
        .since_ns = since_ns,
        .short_threads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_short_threads),
        .by_tid = g_hash_table_new_full(NULL, NULL, NULL, free_thread),
        .by_ruby_thread = g_hash_table_new(NULL, NULL),
    };
    return threads;
}

void clocked_free(struct clocked_threads *threads)
{
    if (!threads)
        return;
    g_hash_table_unref(threads->by_ruby_thread);
    g_hash_table_unref(threads->by_tid);
    g_hash_table_unref(threads->short_threads);
    g_free(threads);
}

static struct native_thread *thread_with(struct clocked_threads *threads, uint32_t tid)
{
    struct native_thread *thread = g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new0(struct native_thread, 1);
        thread->thread_time = thread_time_new(threads->context->builder, &threads->options, threads->since_ns);
        g_hash_table_insert(threads->by_tid, GUINT_TO_POINTER(tid), thread);
    }
    return thread;
}

static struct native_thread *running(const struct clocked_threads *threads, uint64_t ruby_thread)
{
    return g_hash_table_lookup(threads->by_ruby_thread, GSIZE_TO_POINTER(ruby_thread));
}

static void forget_ruby_thread(struct clocked_threads *threads, struct native_thread *thread)
{
    if (running(threads, thread->ruby_thread) == thread)
        g_hash_table_remove(threads->by_ruby_thread, GSIZE_TO_POINTER(thread->ruby_thread));
}

/* Threads are alike if they waited under one name, which unlike a name in a CPU sample is known of them all. */
static struct short_threads *threads_like(struct clocked_threads *threads, const struct native_thread *thread)
{
    const char *name = thread->waited_as ? thread->waited_as : "";
    struct short_threads *alike = g_hash_table_lookup(threads->short_threads, name);
    if (!alike) {
        alike = g_new0(struct short_threads, 1);
        g_hash_table_insert(threads->short_threads, g_strdup(name), alike);
    }
    return alike;
}

/* Ruby keeps native threads for reuse, and has some of its own. Gives whether this one's time counts now. */
static bool identify(struct clocked_threads *threads, struct native_thread *thread, const struct symbolized *stack,
                     uint64_t now_ns)
{
    uint64_t ruby_thread = stack->shared ? 0 : stack->thread;
    if (ruby_thread != thread->ruby_thread) {
        thread_time_reassign(thread->thread_time, threads_like(threads, thread), now_ns);
        g_clear_pointer(&thread->waited_as, g_free);
        forget_ruby_thread(threads, thread);
        thread->ruby_thread = ruby_thread;
        if (ruby_thread)
            g_hash_table_insert(threads->by_ruby_thread, GSIZE_TO_POINTER(ruby_thread), thread);
    }
    if (g_strcmp0(thread->name, stack->thread_name) != 0) {
        g_free(thread->name);
        thread->name = g_strdup(stack->thread_name);
    }
    return ruby_thread != 0;
}

static void take_clock(struct clocked_threads *threads, struct native_thread *thread, const struct thread_clock *clock,
                       uint64_t now_ns)
{
    thread_time_observe(thread->thread_time, clock, now_ns);
    thread->has_clock |= clock->born_ns != 0;
    if (clock->switches > thread->switches) {
        threads->costs->hook_ns += clock->hook_ns - MIN(thread->hook_ns, clock->hook_ns);
        threads->costs->switches += clock->switches - thread->switches;
        thread->hook_ns = clock->hook_ns;
        thread->switches = clock->switches;
    }
}

static void start_wait(struct clocked_threads *threads, struct native_thread *thread, const struct symbolized *stack,
                       const struct wait_facts *facts, struct wait_start wait)
{
    const struct native_thread *holder = running(threads, facts->gvl_holder);
    wait.row = thread->ruby_thread ? stack->row : ROW_NONE;
    wait.state = stack->state;
    wait.request = thread->ruby_thread ? stack->request : 0;
    wait.gvl_holder = holder && holder != thread ? holder->name : NULL;
    thread_time_waits(thread->thread_time, &wait);
    if (thread->ruby_thread && g_strcmp0(thread->waited_as, thread->name) != 0) {
        g_free(thread->waited_as);
        thread->waited_as = g_strdup(thread->name);
    }
}

void clocked_seed(struct clocked_threads *threads, const GPtrArray *snapshots)
{
    /* Running threads go first, so that the GVL's holder has a name by the time that its waiters ask. */
    guint count = snapshots->len;
    for (guint turn = 0; turn < 2 * count; turn++) {
        const struct thread_snapshot *snapshot = snapshots->pdata[turn < count ? turn : turn - count];
        if (!snapshot->tid || snapshot->running != (turn < count))
            continue;
        g_auto(Symbolized) stack = symbolize_snapshot(threads->context->symbolizer, threads->process, snapshot);
        struct native_thread *thread = stack.shared ? NULL : thread_with(threads, (uint32_t)snapshot->tid);
        if (!thread || !identify(threads, thread, &stack, threads->since_ns))
            continue;
        thread->seeded_running = snapshot->running;
        if (snapshot->running)
            thread_time_ran(thread->thread_time, stack.row, stack.row, 0, threads->since_ns);
        else
            start_wait(threads, thread, &stack, &snapshot->wait, (struct wait_start){.odds = 1, .number = 0});
    }
}

/* Ruby 2.5 keeps no queue, but there every wait for the GVL is seen to begin. */
static void sight_all_waiters(struct clocked_threads *threads, const struct native_thread *holder, uint64_t weight_ns)
{
    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, threads->by_ruby_thread); g_hash_table_iter_next(&cursor, NULL, &value);) {
        struct native_thread *thread = value;
        uint32_t number;
        if (thread != holder && thread_time_waits_for_gvl(thread->thread_time, &number))
            thread_time_sighted(thread->thread_time, number, holder->name, weight_ns);
    }
}

static void enter_start_delay(struct clocked_threads *threads, struct native_thread *thread,
                              const struct sample_record *sample)
{
    uint64_t delay_ns = thread_time_take_start_delay(thread->thread_time);
    if (!delay_ns)
        return;
    row_id row = symbolize_start_delay(threads->context->symbolizer, threads->process, sample);
    struct profile_builder *builder = threads->context->builder;
    builder_add_value(builder, builder_timed_row(builder, row, sample->clock.born_ns + delay_ns), VALUE_WALL_TIME,
                      delay_ns);
}

static void take_sample(struct clocked_threads *threads, const struct sample_record *sample,
                        const struct symbolized *stack, row_id timed_row)
{
    /* A clock from before `since_ns` was counted when the process last changed to polling. */
    if (!sample->clock.born_ns || sample->time_ns < threads->since_ns)
        return;
    bool waits = sample->header.kind == RECORD_WAIT;
    struct native_thread *thread = thread_with(threads, sample->header.tid);
    take_clock(threads, thread, &sample->clock, waits ? sample->clock.phase_start_ns : sample->time_ns);
    bool counts = identify(threads, thread, stack, sample->time_ns);
    if (counts)
        enter_start_delay(threads, thread, sample);

    if (waits) {
        threads->costs->extra_waits += (sample->flags & SAMPLE_BEYOND_BUDGET) != 0;
        start_wait(threads, thread, stack, &sample->wait,
                   (struct wait_start){.odds = sample->weight, .number = sample->clock.switches});
    } else if (counts) {
        thread->sampled_ns = sample->time_ns;
        thread->preempted_ns =
            thread_time_ran(thread->thread_time, stack->row, timed_row, sample->weight, sample->time_ns);
        if ((sample->flags & SAMPLE_HOLDS_GVL) &&
            !layout_has(ruby_process_binary(threads->process->ruby)->build.layout.gvl_queue))
            sight_all_waiters(threads, thread, sample->weight * threads->context->tick_ns);
    }
}

/* A sample stands for the holder's CPU time, and for the time that it was kept off the CPU, which its waiters lose
 * too. A thread that is sighted twice in one wait was in the queue all the while. */
static void sight(struct native_thread *waiter, uint32_t wait, const struct native_thread *holder, uint64_t weight_ns)
{
    if (waiter->sighted_ns && waiter->sighted_wait == wait && holder->sampled_ns > waiter->sighted_ns)
        weight_ns = holder->sampled_ns - waiter->sighted_ns;
    else
        weight_ns += holder->preempted_ns;
    waiter->sighted_ns = holder->sampled_ns;
    waiter->sighted_wait = wait;
    thread_time_sighted(waiter->thread_time, wait, holder->name, weight_ns);
}

static void take_queue(struct clocked_threads *threads, const struct queue_record *queue)
{
    const struct native_thread *holder = g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(queue->header.tid));
    for (uint32_t index = 0; holder && holder->name && index < queue->count; index++) {
        struct native_thread *waiter = running(threads, queue->waiters[index].thread);
        if (waiter && waiter != holder)
            sight(waiter, (uint32_t)queue->waiters[index].switches, holder, queue->weight * threads->context->tick_ns);
    }
}

static void take_thread_end(struct clocked_threads *threads, const struct thread_end_record *record)
{
    if (record->time_ns < threads->since_ns)
        return;
    struct native_thread *thread = thread_with(threads, record->header.tid);
    take_clock(threads, thread, &record->clock, record->time_ns);
    thread_time_end(thread->thread_time, threads_like(threads, thread), record->time_ns);
    forget_ruby_thread(threads, thread);
    g_hash_table_remove(threads->by_tid, GUINT_TO_POINTER(record->header.tid));
}

static void time_request(struct clocked_threads *threads, struct native_thread *thread, const struct request_span *span,
                         bool is_over)
{
    uint64_t number =
        requests_time(symbolizer_requests(threads->context->symbolizer), threads->process->image.pid, span, is_over);
    thread_time_ends_request(thread->thread_time, number, span);
}

static void take_request(struct clocked_threads *threads, const struct request_record *record)
{
    if (record->span.last_ns < threads->since_ns)
        return;
    struct native_thread *thread = thread_with(threads, record->header.tid);
    take_clock(threads, thread, &record->clock, record->clock.phase_start_ns);
    time_request(threads, thread, &record->span, record->is_over);
}

void clocked_take_record(struct clocked_threads *threads, const struct record_event *event)
{
    if (event->header->kind == RECORD_CPU || event->header->kind == RECORD_WAIT)
        take_sample(threads, event->sample, event->stack, event->timed_row);
    else if (event->header->kind == RECORD_GVL_QUEUE)
        take_queue(threads, (const struct queue_record *)event->header);
    else if (event->header->kind == RECORD_REQUEST)
        take_request(threads, (const struct request_record *)event->header);
    else if (event->header->kind == RECORD_THREAD_END)
        take_thread_end(threads, (const struct thread_end_record *)event->header);
}

/* A thread that is not known has either sent nothing yet, and so has no row, or has ended since the entry was read. */
void clocked_observe(struct clocked_threads *threads, const struct thread_entry *entry, uint64_t now_ns)
{
    struct native_thread *thread = g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(entry->tid));
    if (!thread)
        return;
    take_clock(threads, thread, &entry->clock, now_ns);
    thread->has_entry = true;
    struct request_span span = entry->request.span;
    if (entry->clock.phase != PHASE_RUNNING)
        span.last_ns = MAX(span.last_ns, now_ns);
    if (span.id && entry->clock.switches >= thread->switches)
        time_request(threads, thread, &span, false);
}

bool clocked_needs_backfill(struct clocked_threads *threads, const struct thread_entry *entry, uint64_t now_ns,
                            uint64_t *last_thread)
{
    const struct thread_clock *clock = &entry->clock;
    if (clock->phase != PHASE_SKIPPED || now_ns < clock->phase_start_ns + LONG_WAIT_NS)
        return false;
    const struct native_thread *thread = g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(entry->tid));
    *last_thread = thread ? thread->ruby_thread : 0;
    return !thread || !thread_time_is_watching(thread->thread_time, clock->switches);
}

void clocked_backfill(struct clocked_threads *threads, const struct thread_entry *entry,
                      const struct thread_snapshot *snapshot)
{
    struct native_thread *thread = thread_with(threads, entry->tid);
    take_clock(threads, thread, &entry->clock, entry->clock.phase_start_ns);
    /* With no snapshot its Ruby thread has ended, and the native one waits to be used again. */
    g_auto(Symbolized) stack = {.row = ROW_NONE};
    if (snapshot && snapshot->tid == (pid_t)entry->tid)
        stack = symbolize_snapshot(threads->context->symbolizer, threads->process, snapshot);
    identify(threads, thread, &stack, entry->clock.phase_start_ns);
    start_wait(
        threads, thread, &stack, snapshot ? &snapshot->wait : &(struct wait_facts){0},
        (struct wait_start){.odds = 1, .number = entry->clock.switches, .found_by_search = entry->clock.switches > 0});
}

/* Gives whether it is still there. Its end is not reported if the ring was full, or if it was running when it was
 * seeded and ended before it got a clock. */
static bool flush_thread(const struct clocked_threads *threads, struct native_thread *thread, pid_t tid,
                         uint64_t now_ns)
{
    bool gone = (thread->has_clock ? !thread->has_entry : thread->seeded_running) &&
                !task_exists((pid_t)threads->process->image.pid, tid);
    if (thread->has_clock || !gone)
        thread_time_flush(thread->thread_time, now_ns);
    thread->has_entry = false;
    return !gone;
}

static gboolean flush_short_threads(gpointer name, gpointer alike, gpointer builder)
{
    (void)name;
    short_threads_flush(alike, builder);
    return TRUE;
}

void clocked_flush(struct clocked_threads *threads, uint64_t now_ns)
{
    GHashTableIter cursor;
    gpointer tid;
    gpointer thread;
    for (g_hash_table_iter_init(&cursor, threads->by_tid); g_hash_table_iter_next(&cursor, &tid, &thread);) {
        if (!flush_thread(threads, thread, GPOINTER_TO_INT(tid), now_ns)) {
            forget_ruby_thread(threads, thread);
            g_hash_table_iter_remove(&cursor);
        }
    }
    g_hash_table_foreach_remove(threads->short_threads, flush_short_threads, threads->context->builder);
}

void clocked_carry(struct clocked_threads *threads, const struct profile *earlier)
{
    GHashTableIter cursor;
    gpointer thread;
    for (g_hash_table_iter_init(&cursor, threads->by_tid); g_hash_table_iter_next(&cursor, NULL, &thread);)
        thread_time_carry(((struct native_thread *)thread)->thread_time, earlier, threads->context->has_begun);
}
