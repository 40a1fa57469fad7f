#include "collect/timekeeper.h"

#include "collect/poller.h"
#include "collect/wall.h"
#include "target/tasks.h"

#define SURVEYOR_IDLE_NS (10 * SECOND_NS)
#define ADOPTION_SPAN_NS (2 * SECOND_NS) /* long waits may be read for the overhead target of this much time at once \
                                          */
#define HOOK_RETRY_NS SECOND_NS
#define COUNTING_SHARE 0.05         /* of the overhead target, for counting the switches of a polled process */
#define COUNTING_NS 10000.0         /* what that takes for each thread */
#define STORM_SWITCHES_A_SECOND 1e6 /* assumed until they have been counted */

enum {
    SWITCHES_A_BIRTH = 8 /* assumed, since /proc forgets the switches of a thread that has ended */
};

struct timekeeper {
    struct collection *collection;
    struct tracked *process;
    struct costs *costs;
    struct wall *wall;     /* NULL while all threads are polled */
    struct poller *poller; /* NULL unless some are */
    bool has_shared_threads;
    uint64_t hook_due_ns; /* after a failure to attach it */

    uint64_t switches; /* while all are polled: the last count, its time, and the rate since the one before */
    uint64_t counted_ns;
    double switches_a_second;
    uint64_t polled_since_ns;

    struct surveyor *surveyor;
    uint32_t surveyor_generation;
    uint64_t surveyed_ns;
};

static pid_t pid_of(const struct timekeeper *keeper)
{
    return (pid_t)keeper->process->image.pid;
}

static uint64_t own_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* It is kept between uses, since its memo spares it describing every frame again. */
static struct surveyor *surveyor_of(struct timekeeper *keeper, uint64_t now_ns)
{
    struct collection *collection = keeper->collection;
    if (keeper->surveyor_generation != collection->names_generation)
        g_clear_pointer(&keeper->surveyor, surveyor_free);
    if (!keeper->surveyor)
        keeper->surveyor =
            surveyor_new(keeper->process->ruby, collection->names, collection->options.frames.max_frames, NULL);
    if (keeper->surveyor)
        surveyor_set_tracers(keeper->surveyor, collection->options.tracers);
    keeper->surveyor_generation = collection->names_generation;
    keeper->surveyed_ns = now_ns;
    return keeper->surveyor;
}

static void stop_polling(struct timekeeper *keeper, uint64_t now_ns)
{
    if (keeper->poller)
        poller_settle(keeper->poller, keeper->surveyor, now_ns);
    g_clear_pointer(&keeper->poller, poller_free);
}

/* Of the threads that the hook does not serve. */
static void start_polling(struct timekeeper *keeper, uint64_t since_ns)
{
    stop_polling(keeper, since_ns);
    keeper->poller = poller_new(keeper->collection, keeper->process, keeper->costs, keeper->wall != NULL, since_ns);
    keeper->polled_since_ns = since_ns;
    keeper->counted_ns = 0;
    keeper->switches_a_second = STORM_SWITCHES_A_SECOND;
}

static bool attach_hook(struct timekeeper *keeper, uint64_t now_ns)
{
    if (probes_set_hooked(keeper->collection->probes, true))
        return true;
    keeper->collection->stats.counts.losses[LOSS_SCHEDULER_HOOK]++;
    keeper->hook_due_ns = now_ns + HOOK_RETRY_NS;
    return false;
}

/* With `have_clocks`, every thread has had one since its birth, and none needs to be read. */
static void start_clocked(struct timekeeper *keeper, uint64_t since_ns, bool have_clocks)
{
    keeper->wall = wall_new(keeper->collection, keeper->process, keeper->costs, since_ns);
    struct surveyor *surveyor = have_clocks ? NULL : surveyor_of(keeper, since_ns);
    g_autoptr(GPtrArray) snapshots = surveyor ? surveyor_take_all(surveyor, NULL) : NULL;
    for (guint index = 0; snapshots && index < snapshots->len; index++)
        keeper->has_shared_threads |= ((const struct thread_snapshot *)snapshots->pdata[index])->shared;
    if (snapshots)
        wall_seed(keeper->wall, snapshots);
    if (keeper->has_shared_threads)
        start_polling(keeper, since_ns);
    else
        g_clear_pointer(&keeper->surveyor, surveyor_free);
}

struct timekeeper *timekeeper_new(struct collection *collection, struct tracked *process, struct costs *costs,
                                  uint64_t since_ns)
{
    struct timekeeper *keeper = g_new(struct timekeeper, 1);
    *keeper = (struct timekeeper){.collection = collection, .process = process, .costs = costs};
    /* The child of a polled process has no clock until it has been taken in. */
    const struct stats *stats = &collection->stats;
    bool any_polled =
        stats->polled || stats->counts.losses[LOSS_THREAD_TABLE] || stats->counts.losses[LOSS_SCHEDULER_HOOK];
    if (attach_hook(keeper, since_ns))
        start_clocked(keeper, since_ns, process->forked && !any_polled);
    else
        start_polling(keeper, since_ns);
    return keeper;
}

void timekeeper_free(struct timekeeper *keeper)
{
    if (!keeper)
        return;
    wall_free(keeper->wall);
    poller_free(keeper->poller);
    surveyor_free(keeper->surveyor);
    g_free(keeper);
}

void timekeeper_handle_sample(struct timekeeper *keeper, const struct sample_record *sample,
                              const struct observed *observed, row_id timed_row)
{
    if (sample->flags & SAMPLE_HAS_SHARED_THREADS) {
        keeper->has_shared_threads = true;
        if (!keeper->poller)
            start_polling(keeper, sample->time_ns);
    }
    if (keeper->wall && sample->header.kind != RECORD_GC)
        wall_handle_sample(keeper->wall, sample, observed, timed_row);
    if (keeper->poller && sample->header.kind == RECORD_CPU)
        poller_note_cpu(keeper->poller, observed);
}

void timekeeper_handle_record(struct timekeeper *keeper, const struct record_header *record)
{
    if (keeper->wall && record->kind == RECORD_GVL_QUEUE)
        wall_handle_queue(keeper->wall, (const struct queue_record *)record);
    else if (keeper->wall && record->kind == RECORD_THREAD_END)
        wall_handle_thread_end(keeper->wall, (const struct thread_end_record *)record);
}

static void switch_to_polling(struct timekeeper *keeper, uint64_t now_ns)
{
    g_autoptr(GArray) entries = probes_drop_threads(keeper->collection->probes, &keeper->process->image);
    for (guint index = 0; index < entries->len; index++)
        wall_observe(keeper->wall, &g_array_index(entries, struct thread_entry, index), now_ns);
    wall_settle(keeper->wall, now_ns);
    g_clear_pointer(&keeper->wall, wall_free);
    start_polling(keeper, now_ns);
}

static void switch_to_clocks(struct timekeeper *keeper, uint64_t now_ns)
{
    /* CPU samples start clocks too, which stand still while the hook is off. */
    if (keeper->hook_due_ns)
        g_array_unref(probes_drop_threads(keeper->collection->probes, &keeper->process->image));
    keeper->hook_due_ns = 0;
    stop_polling(keeper, now_ns);
    start_clocked(keeper, now_ns, false);
}

/* It takes a file for each thread, so the more there are, the less often it is done. */
static void count_switches(struct timekeeper *keeper, double target, uint64_t now_ns)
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

uint64_t timekeeper_step(struct timekeeper *keeper, const struct governor *governor, uint64_t now_ns)
{
    if (governor->pace.polled && keeper->wall)
        switch_to_polling(keeper, now_ns);
    else if (!governor->pace.polled && !keeper->wall && now_ns >= keeper->hook_due_ns && attach_hook(keeper, now_ns))
        switch_to_clocks(keeper, now_ns);

    if (keeper->poller && now_ns >= poller_due_ns(keeper->poller))
        poller_poll(keeper->poller, surveyor_of(keeper, now_ns), governor, now_ns);
    if (governor->hook_rest_ns > 0)
        count_switches(keeper, governor->target, now_ns);
    if (keeper->surveyor && !keeper->poller && now_ns > keeper->surveyed_ns + SURVEYOR_IDLE_NS)
        g_clear_pointer(&keeper->surveyor, surveyor_free);
    return keeper->poller ? poller_due_ns(keeper->poller) : NEVER_NS;
}

uint64_t timekeeper_unhooked_switches(const struct timekeeper *keeper, uint64_t elapsed_ns)
{
    return keeper->wall ? 0 : (uint64_t)(keeper->switches_a_second * seconds_in(elapsed_ns));
}

bool timekeeper_is_hooked(const struct timekeeper *keeper)
{
    return keeper->wall != NULL;
}

void timekeeper_adopt_if_orphan(struct timekeeper *keeper, const struct thread_entry *entry, uint64_t now_ns)
{
    /* By then the governor is about to turn to polling. */
    double target = keeper->collection->budget.target;
    if (target > 0 && (double)keeper->costs->adoption_ns > target * ADOPTION_SPAN_NS)
        return;
    uint64_t last_thread = 0;
    bool is_orphan = keeper->wall && wall_is_orphan(keeper->wall, entry, now_ns, &last_thread);
    struct surveyor *surveyor = is_orphan ? surveyor_of(keeper, now_ns) : NULL;
    if (!surveyor)
        return;
    uint64_t started_ns = own_cpu_ns();
    g_autofree struct thread_snapshot *snapshot = surveyor_take_task(surveyor, (pid_t)entry->tid, last_thread);
    if (!(snapshot && snapshot->running) && probes_adopt_wait(keeper->collection->probes, entry))
        wall_adopt(keeper->wall, entry, snapshot);
    uint64_t cost_ns = own_cpu_ns() - started_ns;
    keeper->costs->poll_ns += cost_ns;
    keeper->costs->adoption_ns += cost_ns;
}

void timekeeper_observe(struct timekeeper *keeper, const struct thread_entry *entry, uint64_t now_ns)
{
    if (keeper->wall)
        wall_observe(keeper->wall, entry, now_ns);
}

void timekeeper_settle(struct timekeeper *keeper, uint64_t now_ns)
{
    if (keeper->wall)
        wall_settle(keeper->wall, now_ns);
    if (keeper->poller)
        poller_settle(keeper->poller, keeper->surveyor, now_ns);
}

void timekeeper_carry(struct timekeeper *keeper, const struct profile *earlier)
{
    if (keeper->wall)
        wall_carry(keeper->wall, earlier);
    if (keeper->poller)
        poller_carry(keeper->poller, earlier);
}
