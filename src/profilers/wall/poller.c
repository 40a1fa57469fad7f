#include "profilers/wall/poller.h"

#include "proc/tasks.h"
#include "profilers/wall/thread_draw.h"
#include "profilers/wall/time_pool.h"

#define IDLE_SLOT_NS (40 * MILLISECOND_NS)
#define SHORT_LIFE_NS (2 * SECOND_NS)
#define COUNTING_SHARE 0.05 /* of the overhead target, for counting the switches of a polled process */
#define COUNTING_NS 10000.0 /* what that takes for each thread */

enum {
    KNOWN_RUN = 4,          /* the search for new threads ends after this many known ones in a row */
    LISTED_A_POLL = 16,     /* the whole list is read once in (threads / this) polls */
    MOST_CLOCKED = 256,     /* a process's CPU clock costs a step for each thread; with more it is read with the list */
    FEWEST_CPU_SAMPLES = 4, /* in a shorter run, the last sample lags by too much of the thread's life */
    FIRST_POLL_READS = 128, /* so that even a brief recording has every thread of a small process */
    FEWEST_READS = 4,       /* for a thread's total to be corrected to its known life */
    POOLED_READS = 1024,    /* of a thread, after which their time is entered */
    SWITCHES_A_BIRTH = 8,   /* assumed, since /proc forgets the switches of a thread that has ended */
};

struct polled_thread {
    GList link; /* in `threads` */
    struct draw_entry entry;
    uint64_t first_poll;
    uint64_t seen_poll; /* the last in which it was known to be alive */
    struct listed_thread listed;
    char *name;

    uint64_t since_ns;    /* its birth, or the last flush */
    uint64_t credited_ns; /* the weights of its reads since then */
    uint64_t entered_ns;  /* into the profile since then */
    double least_chance;
    row_id row;          /* at its last read */
    uint64_t request;    /* likewise: its number, or 0 */
    bool on_cpu;         /* likewise */
    uint64_t pending_ns; /* the weights of its latest reads, which all found `row` */
    struct time_pool off_cpu;
    uint64_t read_epoch;

    uint64_t grown_ns; /* from then CPU samples place its time on a CPU; a short life has too few, and they come late */
    row_id cpu_row;
    uint32_t cpu_samples;
    struct task_schedule schedule; /* when it was last found runnable */
};

struct poller {
    const struct profiler_context *context;
    struct profiled_process *process;
    struct request_watch *requests;
    bool shared_only;
    bool follows_clocks;
    GQueue threads;         /* in the order of their finding */
    GHashTable *by_address; /* owns them */
    struct thread_draw *draw;
    uint64_t births;

    uint64_t slot_start_ns;
    uint64_t slot_ns;
    uint64_t due_ns;
    uint64_t polls;
    uint64_t listed_poll; /* the last that read the whole list; 0 for none */
    uint64_t cpu_ns;      /* the process's, as last read */
    bool idle;
    uint64_t epoch; /* counts the polls before which the process may have run */

    uint64_t counted_ns; /* when its switches were last counted, or else polling began */
    uint64_t switches;   /* the count then; UINT64_MAX before the first */
    double switches_a_second;
};

static void free_thread(gpointer data)
{
    time_pool_clear(&((struct polled_thread *)data)->off_cpu);
    g_free(((struct polled_thread *)data)->name);
    g_free(data);
}

struct poller *poller_new(struct profiled_process *process, struct request_watch *requests, bool shared_only,
                          uint64_t since_ns)
{
    struct poller *poller = g_new(struct poller, 1);
    *poller = (struct poller){
        .context = process->context,
        .process = process,
        .requests = requests,
        .shared_only = shared_only,
        .by_address = g_hash_table_new_full(NULL, NULL, NULL, free_thread),
        .draw = thread_draw_new(g_random_double()),
        .slot_start_ns = since_ns,
        .due_ns = since_ns,
        .cpu_ns = NEVER_NS,
        .counted_ns = since_ns,
        .switches = UINT64_MAX,
    };
    return poller;
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    g_hash_table_unref(poller->by_address);
    thread_draw_free(poller->draw);
    g_free(poller);
}

uint64_t poller_due_ns(const struct poller *poller)
{
    return poller->due_ns;
}

void poller_follow_clocks(struct poller *poller, double switches_a_second)
{
    poller->follows_clocks = true;
    poller->switches_a_second = switches_a_second;
}

/* They are counted only while the governor rests the hook. That takes a file for each thread, so the more there are,
 * the less often it is done. */
double poller_switches_a_second(struct poller *poller, uint64_t now_ns)
{
    const struct limits *limits = poller->process->limits;
    double gap_ns = poller->threads.length * COUNTING_NS / (limits->target * COUNTING_SHARE);
    if (limits->hook_rest_ns == 0 ||
        (double)(now_ns - poller->counted_ns) < MAX(gap_ns, poller->switches == UINT64_MAX ? 0 : (double)SECOND_NS / 2))
        return poller->switches_a_second;
    uint64_t switches = tasks_switches((pid_t)poller->process->tracked->image.pid) + poller->births * SWITCHES_A_BIRTH;
    /* A count that falls has lost threads, and says nothing. */
    if (switches >= poller->switches)
        poller->switches_a_second = (double)(switches - poller->switches) / seconds_in(now_ns - poller->counted_ns);
    poller->switches = switches;
    poller->counted_ns = now_ns;
    return poller->switches_a_second;
}

static struct polled_thread *thread_at(const struct poller *poller, uint64_t address)
{
    return g_hash_table_lookup(poller->by_address, GSIZE_TO_POINTER(address));
}

/* CPU samples place the time on a CPU, so a read that finds it there counts only if no other does. */
static void pool_pending(const struct poller *poller, struct polled_thread *thread, uint64_t end_ns)
{
    if (!thread->pending_ns)
        return;
    time_pool_add_share(&thread->off_cpu, builder_timed_row(poller->context->builder, thread->row, end_ns),
                        (double)thread->pending_ns * (thread->on_cpu ? LAST_RESORT_WEIGHT : 1));
    thread->off_cpu.unplaced_ns += thread->on_cpu ? 0 : thread->pending_ns;
    thread->pending_ns = 0;
}

/* The reads share what CPU samples leave of `life_ns`. With 0 for that, each has its own weight. */
static void enter_pooled(const struct poller *poller, struct polled_thread *thread, uint64_t life_ns)
{
    if (life_ns)
        thread->off_cpu.unplaced_ns = life_ns - MIN(thread->entered_ns, life_ns);
    thread->entered_ns += thread->off_cpu.unplaced_ns;
    time_pool_flush(&thread->off_cpu, poller->context->builder);
    thread->off_cpu.unplaced_ns = 0;
}

static bool was_read_often(const struct poller *poller, const struct polled_thread *thread, uint64_t life_ns)
{
    return thread->least_chance == 1 ||
           thread->least_chance * (double)life_ns >= FEWEST_READS * (double)poller->slot_ns;
}

/* As its reads estimate it. 0 if they are too few, or its CPU samples may not have come. */
static uint64_t estimated_life_ns(const struct poller *poller, const struct polled_thread *thread)
{
    return thread->credited_ns >= SHORT_LIFE_NS && was_read_often(poller, thread, thread->credited_ns)
               ? thread->credited_ns
               : 0;
}

/* Frees it. */
static void end_thread(struct poller *poller, struct polled_thread *thread)
{
    pool_pending(poller, thread, MIN(poller->slot_start_ns, monotonic_ns()));
    enter_pooled(poller, thread, estimated_life_ns(poller, thread));
    thread_draw_remove(poller->draw, &thread->entry);
    g_queue_unlink(&poller->threads, &thread->link);
    g_hash_table_remove(poller->by_address, GSIZE_TO_POINTER(thread->listed.address));
}

static bool note_listed(void *context, struct thread_reader *thread_reader, const struct listed_thread *listed)
{
    struct poller *poller = context;
    struct polled_thread *thread = thread_at(poller, listed->address);
    bool known = thread && thread->listed.proc == listed->proc;
    if (!known) {
        if (thread)
            end_thread(poller, thread);
        thread = g_new(struct polled_thread, 1);
        *thread = (struct polled_thread){
            .link.data = thread,
            .first_poll = poller->polls,
            .listed = *listed,
            .since_ns = poller->slot_start_ns,
            .least_chance = 1,
            .row = ROW_NONE,
            .cpu_row = ROW_NONE,
        };
        bool is_new = poller->listed_poll > 0;
        poller->births += is_new;
        thread->grown_ns = poller->slot_start_ns + (is_new || listed->shared ? SHORT_LIFE_NS : 0);
        if (listed->shared || !poller->shared_only)
            thread_draw_add(poller->draw, &thread->entry, thread_reader_block_of(thread_reader, listed),
                            is_new ? monotonic_ns() : 0);
        g_queue_push_tail_link(&poller->threads, &thread->link);
        g_hash_table_insert(poller->by_address, GSIZE_TO_POINTER(listed->address), thread);
    }
    thread->seen_poll = poller->polls;
    return known;
}

/* Gives whether the list could be read. */
static bool list_threads(struct poller *poller, struct thread_reader *thread_reader, bool whole)
{
    if (!thread_reader_list(thread_reader, whole ? UINT32_MAX : KNOWN_RUN, note_listed, poller))
        return false;
    for (const GList *link = poller->threads.head; whole && link;) {
        struct polled_thread *thread = link->data;
        link = link->next;
        if (thread->seen_poll != poller->polls)
            end_thread(poller, thread);
    }
    poller->listed_poll = whole ? poller->polls : poller->listed_poll;
    return true;
}

/* /proc does not say whether a runnable thread is on a CPU, so that is drawn from its recent time on one and queued. */
static bool waits_for_cpu(const struct poller *poller, struct polled_thread *thread, pid_t tid)
{
    struct task_schedule now = task_schedule_of((pid_t)poller->process->tracked->image.pid, tid);
    struct task_schedule before = thread->schedule.tid == tid ? thread->schedule : (struct task_schedule){0};
    thread->schedule = now;
    double queued_ns = (double)now.queued_ns - (double)before.queued_ns;
    double ran_ns = (double)now.ran_ns - (double)before.ran_ns;
    return now.tid && g_random_double() * (queued_ns + ran_ns) < queued_ns;
}

static row_id row_of(const struct poller *poller, struct polled_thread *thread, const struct thread_snapshot *snapshot,
                     bool *on_cpu)
{
    struct profile_builder *builder = poller->context->builder;
    g_auto(Symbolized) stack = {.row = thread->cpu_row, .state = STATE_HAD_CPU};
    if (!snapshot->unwalked) {
        stack = symbolize_snapshot(poller->context->symbolizer, poller->process->tracked, snapshot);
        g_free(thread->name);
        thread->name = g_steal_pointer(&stack.thread_name);
    }
    thread->request = stack.request;
    if (snapshot->running && waits_for_cpu(poller, thread, snapshot->tid))
        return builder_row_with_state(builder, stack.row, STATE_WAITING_FOR_CPU, NULL);
    *on_cpu = stack.state == STATE_HAD_CPU && poller->slot_start_ns >= thread->grown_ns;
    if (stack.state != STATE_WAITING_FOR_GVL)
        return stack.row;
    const struct polled_thread *holder = thread_at(poller, snapshot->wait.gvl_holder);
    return builder_row_with_state(builder, stack.row, stack.state, holder && holder != thread ? holder->name : NULL);
}

static void credit_unread(const struct poller *poller, uint64_t length_ns, uint64_t end_ns)
{
    const struct profiler_context *context = poller->context;
    row_id row = symbolize_placeholder(context->symbolizer, poller->process->tracked, 0, PLACEHOLDER_UNKNOWN);
    row = builder_row_with_state(context->builder, row, STATE_UNKNOWN, NULL);
    builder_add_value(context->builder, builder_timed_row(context->builder, row, end_ns), VALUE_WALL_TIME, length_ns);
    context->stats->counts.losses[LOSS_POLLED_STACKS]++;
}

/* Credits a thread that was drawn. Gives whether that took reading the process. */
static bool read_thread(struct poller *poller, struct thread_reader *thread_reader, struct polled_thread *thread,
                        uint64_t now_ns)
{
    uint64_t length_ns = (uint64_t)((double)poller->slot_ns / thread->entry.chance);
    bool stale = thread->read_epoch != poller->epoch;
    if (stale) {
        g_autofree struct thread_snapshot *snapshot =
            thread_reader_take_thread(thread_reader, thread->listed.address, thread->cpu_samples < FEWEST_CPU_SAMPLES);
        if (!snapshot) {
            if (thread->first_poll == poller->polls)
                credit_unread(poller, length_ns, now_ns);
            end_thread(poller, thread);
            return true;
        }
        /* Ruby lists a new thread before it marks it as having a native thread of its own. */
        if (poller->shared_only && !snapshot->shared) {
            thread_draw_remove(poller->draw, &thread->entry);
            return true;
        }
        bool on_cpu = false;
        row_id row = builder_polled_row(poller->context->builder, row_of(poller, thread, snapshot, &on_cpu));
        request_watch_note_poll(poller->requests, thread_reader, snapshot, thread->request);
        if (row != thread->row || on_cpu != thread->on_cpu)
            pool_pending(poller, thread, poller->slot_start_ns);
        if (time_pool_share_count(&thread->off_cpu) >= POOLED_READS)
            enter_pooled(poller, thread, estimated_life_ns(poller, thread));
        thread->row = row;
        thread->on_cpu = on_cpu;
        thread->read_epoch = poller->epoch;
    }
    if (!stale)
        request_times_extend(builder_request_times(poller->context->builder), thread->request, now_ns, now_ns);
    thread->seen_poll = poller->polls;
    thread->pending_ns += length_ns;
    thread->credited_ns += length_ns;
    return stale;
}

/* The newest go first, since they are the likeliest to end meanwhile. Gives whether any had to be read. */
static bool read_threads(struct poller *poller, struct thread_reader *thread_reader, uint32_t reads, uint64_t now_ns)
{
    bool has_read = false;
    thread_draw_begin(poller->draw, reads, monotonic_ns());
    for (const GList *link = poller->threads.tail; link;) {
        struct polled_thread *thread = link->data;
        link = link->prev;
        bool drawn = thread_draw_take(poller->draw, &thread->entry);
        thread->least_chance = MIN(thread->least_chance, thread->entry.chance);
        uint64_t age = poller->polls - thread->first_poll;
        /* Threads that have ended take reads from the rest, so each is checked after 1, 2, 4 and more polls. */
        if (drawn)
            has_read |= read_thread(poller, thread_reader, thread, now_ns);
        else if ((age & (age - 1)) == 0 && thread->entry.born_ns && thread->seen_poll != poller->polls &&
                 !thread_reader_has_thread(thread_reader, thread->listed.address))
            end_thread(poller, thread);
    }
    return has_read;
}

/* A process that has used no CPU has not changed. */
static bool has_run(struct poller *poller, bool whole)
{
    if (poller->idle || whole || poller->threads.length <= MOST_CLOCKED) {
        uint64_t cpu_ns = process_cpu_ns((pid_t)poller->process->tracked->image.pid);
        poller->idle = cpu_ns == poller->cpu_ns;
        poller->cpu_ns = cpu_ns;
    }
    poller->epoch += !poller->idle;
    return !poller->idle;
}

/* Threads that have been read since the process last ran cost nothing. */
static uint32_t affordable_reads(const struct poller *poller, const struct limits *limits)
{
    bool all_known = poller->idle;
    for (const GList *link = poller->threads.head; all_known && link; link = link->next) {
        const struct polled_thread *thread = link->data;
        all_known = !thread->entry.group || thread->read_epoch == poller->epoch;
    }
    if (all_known)
        return UINT32_MAX;
    return poller->polls == 1 && !poller->follows_clocks ? FIRST_POLL_READS : limits->poll_reads;
}

static void plan_slot(struct poller *poller, uint64_t start_ns, uint64_t length_ns)
{
    poller->slot_start_ns = start_ns;
    poller->slot_ns = length_ns;
    poller->due_ns = start_ns + (uint64_t)(g_random_double() * (double)length_ns);
}

void poller_poll(struct poller *poller, struct thread_reader *thread_reader, uint64_t now_ns)
{
    const struct limits *limits = poller->process->limits;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    poller->polls++;
    poller->context->stats->counts.polls++;
    poller->slot_ns = MAX(poller->slot_ns, now_ns - poller->slot_start_ns); /* a late poll stretches its slot */
    bool whole =
        !poller->listed_poll || (poller->polls - poller->listed_poll) * LISTED_A_POLL >= poller->threads.length;
    bool has_read = has_run(poller, whole);
    if (!thread_reader) {
        credit_unread(poller, poller->slot_ns * MAX(poller->threads.length, 1), now_ns);
    } else if (has_read && !list_threads(poller, thread_reader, whole)) {
        /* The VM is starting or ending, or the list changed as it was read. The slot goes on. */
        poller->polls--;
        poller->cpu_ns = NEVER_NS;
        poller->due_ns = now_ns + limits->poll_interval_ns;
        return;
    } else {
        has_read |= read_threads(poller, thread_reader, affordable_reads(poller, limits), now_ns);
    }
    plan_slot(poller, poller->slot_start_ns + poller->slot_ns,
              MAX(limits->poll_interval_ns, poller->idle ? IDLE_SLOT_NS : 0));
    if (has_read) {
        poller->process->costs.poll_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns + POLL_WAKE_NS;
        poller->process->costs.polls++;
    }
}

void poller_note_cpu(struct poller *poller, const struct record_event *event)
{
    const struct symbolized *stack = event->stack;
    struct polled_thread *thread = thread_at(poller, stack->thread);
    if (!thread)
        return;
    if (thread->entry.group && event->sample->time_ns >= thread->grown_ns) {
        uint64_t ran_ns = event->sample->weight * poller->context->tick_ns;
        builder_add_value(poller->context->builder, event->timed_row, VALUE_WALL_TIME, ran_ns);
        thread->entered_ns += ran_ns;
    }
    thread->cpu_row = stack->row;
    thread->cpu_samples += thread->cpu_samples < FEWEST_CPU_SAMPLES;
    if (!thread->name)
        thread->name = g_strdup(stack->thread_name);
}

/* A living thread's estimated time differs from its known life by less than one gap between reads. If it was read
 * FEWEST_READS times or more, its reads share that difference. */
void poller_flush(struct poller *poller, struct thread_reader *thread_reader, uint64_t now_ns)
{
    for (const GList *link = poller->threads.head; link; link = link->next) {
        struct polled_thread *thread = link->data;
        uint64_t life_ns = now_ns - MIN(thread->since_ns, now_ns);
        bool knows_life = thread->entry.group && was_read_often(poller, thread, life_ns) &&
                          (thread->seen_poll == poller->polls ||
                           (thread_reader && thread_reader_has_thread(thread_reader, thread->listed.address)));
        /* A period may end before its first read. */
        thread->pending_ns = MAX(thread->pending_ns, knows_life);
        pool_pending(poller, thread, now_ns);
        enter_pooled(poller, thread, knows_life ? life_ns : 0);
        thread->since_ns = now_ns;
        thread->credited_ns = thread->entered_ns = 0;
        thread->least_chance = thread->entry.chance;
    }
    plan_slot(poller, now_ns, poller->slot_ns);
}

void poller_carry(struct poller *poller, const struct profile *earlier)
{
    for (const GList *link = poller->threads.head; link; link = link->next) {
        struct polled_thread *thread = link->data;
        thread->row = builder_copy_row(poller->context->builder, earlier, thread->row);
        thread->cpu_row = builder_copy_row(poller->context->builder, earlier, thread->cpu_row);
    }
}
