#include "agent/heap_watch.h"

#include "agent/state_files.h"
#include "format/pprof/pprof.h"
#include "format/summary/holders.h"
#include "holders/holders.h"
#include "proc/procfs.h"
#include "proc/scope/cgroup.h"
#include "sample/stats.h"
#include "util/clock.h"
#include "util/interner.h"
#include "util/os/log.h"

#include <malloc.h>

#define FOLDER "holders"
#define MOST_CPU_NS (10 * SECOND_NS)   /* for one read */
#define REMEMBERED_NS (60 * SECOND_NS) /* after a process has ended, for the report of its death */
#define REGROWTH 1.05                  /* times its RSS at the last read near the limit, for another */

enum {
    POLL_US = 250 * 1000,
    PAUSE_FACTOR = 9, /* times a read's CPU time, so that reads take a tenth of a core at most */
    MOST_CGROUPS = 1024,
};

struct watched {
    pid_t pid;
    char *runtime_id;
    char *name;
    uint64_t listed_ns; /* when it was last among the agent's processes */
    uint64_t read_ns;   /* or when it was first */
    uint64_t rss_near_limit;
    json_t *holders; /* these two are NULL before a read */
    char *time;
};

struct heap_watch {
    char *folder;
    GThread *thread;
    gint stopping;
    GHashTable *cgroups; /* by membership, for the thread alone */

    GMutex lock; /* of all below */
    GCond wake;
    struct holders_settings settings;
    char **layout_files;
    GHashTable *processes; /* struct watched by pid */
    uint64_t listed_ns;
    uint64_t reading_bytes;
};

/* A copy of what the thread needs of one process. */
struct task {
    pid_t pid;
    char *runtime_id;
    char *name;
    uint64_t read_ns;
    uint64_t rss_near_limit;
    bool near_limit;
};

static void free_watched(gpointer data)
{
    struct watched *process = data;
    g_free(process->runtime_id);
    g_free(process->name);
    json_decref(process->holders);
    g_free(process->time);
    g_free(process);
}

static void clear_task(gpointer data)
{
    g_free(((struct task *)data)->runtime_id);
    g_free(((struct task *)data)->name);
}

static void free_cgroup(gpointer cgroup)
{
    cgroup_free(cgroup);
}

static GArray *list_tasks(const struct heap_watch *watch)
{
    GArray *tasks = g_array_new(FALSE, FALSE, sizeof(struct task));
    g_array_set_clear_func(tasks, clear_task);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watch->processes);
    for (gpointer value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct watched *process = value;
        if (process->listed_ns == watch->listed_ns)
            g_array_append_vals(tasks,
                                &(struct task){process->pid, g_strdup(process->runtime_id), g_strdup(process->name),
                                               process->read_ns, process->rss_near_limit, false},
                                1);
    }
    return tasks;
}

/* `shares` holds this poll's answers, by cgroup. */
static double share_of_limit(struct heap_watch *watch, struct interner *shares, pid_t pid)
{
    g_autofree char *membership = cgroup_membership(pid);
    if (!membership)
        return 0;
    uint32_t count = interner_count(shares), number = interner_add_text(shares, membership);
    double *share = interner_value(shares, number);
    if (number < count)
        return *share;
    if (g_hash_table_size(watch->cgroups) >= MOST_CGROUPS)
        g_hash_table_remove_all(watch->cgroups);
    if (!g_hash_table_contains(watch->cgroups, membership))
        g_hash_table_insert(watch->cgroups, g_strdup(membership), cgroup_of_memory(membership));
    return *share = cgroup_memory_share(g_hash_table_lookup(watch->cgroups, membership));
}

/* The largest process that is near its limit, or else the one that is longest due. */
static struct task *choose_task(struct heap_watch *watch, GArray *tasks, struct holders_settings settings)
{
    g_autoptr(Interner) shares = interner_new_map(sizeof(double));
    struct task *largest = NULL, *oldest = NULL;
    for (guint index = 0; index < tasks->len; index++) {
        struct task *task = &g_array_index(tasks, struct task, index);
        if (settings.every_ns && monotonic_ns() - task->read_ns >= settings.every_ns &&
            (!oldest || task->read_ns < oldest->read_ns))
            oldest = task;
        bool near_limit = settings.at_share > 0 && share_of_limit(watch, shares, task->pid) >= settings.at_share;
        uint64_t rss = near_limit ? procfs_rss(task->pid) : 0;
        if ((double)rss > (double)task->rss_near_limit * REGROWTH && (!largest || rss > largest->rss_near_limit)) {
            largest = task;
            task->rss_near_limit = rss;
            task->near_limit = true;
        }
    }
    return largest ? largest : oldest;
}

/* The sampler's catalog belongs to the main thread. */
static struct profile *read_heap(const struct task *task, char **layout_files, struct read_budget *budget,
                                 GError **error)
{
    g_autoptr(RubyCatalog) catalog = ruby_catalog_new(layout_files, error);
    g_autoptr(RubyProcess) process = catalog ? ruby_process_find(catalog, task->pid, error) : NULL;
    if (process && ruby_process_check_patiently(process, error))
        return holders_of_process(process, task->name, budget, error);
    g_prefix_error(error, "cannot read the heap of process %d: ", task->pid);
    return NULL;
}

static json_t *describe_holders(const struct profile *profile)
{
    g_autoptr(GArray) holders = holders_rank(profile, NULL, DEFAULT_HOLDERS);
    json_t *list = json_array();
    for (guint index = 0; index < holders->len; index++) {
        const struct holder *holder = &g_array_index(holders, struct holder, index);
        g_autofree char *phrase = holder_phrase(holder);
        json_array_append_new(list, json_pack("{ss sI sI ss}", "name", holder->root, "bytes", (json_int_t)holder->bytes,
                                              "objects", (json_int_t)holder->objects, "text", phrase));
    }
    return list;
}

/* `profile` is NULL if the read failed. */
static void note_read(struct heap_watch *watch, const struct task *task, const struct profile *profile,
                      const char *time)
{
    g_autoptr(json_t) holders = profile ? describe_holders(profile) : NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    struct watched *process = g_hash_table_lookup(watch->processes, GINT_TO_POINTER(task->pid));
    if (!process || !g_str_equal(process->runtime_id, task->runtime_id))
        return;
    process->read_ns = monotonic_ns();
    process->rss_near_limit = task->rss_near_limit;
    if (!holders)
        return;
    json_decref(process->holders);
    g_free(process->time);
    process->holders = g_steal_pointer(&holders);
    process->time = g_strdup(time);
}

static void keep_profile(const struct heap_watch *watch, const struct task *task, const struct profile *profile,
                         const char *time)
{
    g_autofree char *name = g_strdelimit(g_strdup_printf("%s-%d.pb.gz", time, task->pid), ":", '-');
    g_autoptr(GBytes) encoded = watch->folder ? pprof_encode(profile) : NULL;
    if (encoded)
        state_files_keep(watch->folder, name, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    g_autoptr(GArray) holders = holders_rank(profile, NULL, 1);
    g_autofree char *phrase = holders->len ? holder_phrase(&g_array_index(holders, struct holder, 0)) : NULL;
    g_autofree char *place = encoded ? g_strdup_printf("; see %s/%s", watch->folder, name) : g_strdup("");
    log_info("in process %d (%s)%s, %s%s", task->pid, task->name, task->near_limit ? ", near its memory limit" : "",
             phrase ? phrase : "nothing is held", place);
}

static void run_task(struct heap_watch *watch, const struct task *task, char **layout_files, uint64_t most_bytes)
{
    struct read_budget budget = read_budget_start(MOST_CPU_NS, most_bytes);
    budget.given_up = &watch->stopping;
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = read_heap(task, layout_files, &budget, &error);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%T.%fZ");
    note_read(watch, task, profile, time);
    if (profile)
        keep_profile(watch, task, profile, time);
    else if (!error_is(error, ERROR_GONE) && !g_atomic_int_get(&watch->stopping))
        log_warning("%s%s", error->message, budget.out_of_memory ? "; raise holders_memory" : "");
}

/* Called with the lock, which it lets go of while it works. Gives how long to pause, in microseconds. */
static gint64 poll_once(struct heap_watch *watch)
{
    struct holders_settings settings = watch->settings;
    g_auto(GStrv) layout_files = g_strdupv(watch->layout_files);
    g_autoptr(GArray) tasks = list_tasks(watch);
    g_mutex_unlock(&watch->lock);
    const struct task *task = choose_task(watch, tasks, settings);
    g_mutex_lock(&watch->lock);
    if (!task)
        return POLL_US;

    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    watch->reading_bytes = settings.memory_bytes;
    g_mutex_unlock(&watch->lock);
    run_task(watch, task, layout_files, settings.memory_bytes);
    malloc_trim(0);
    g_mutex_lock(&watch->lock);
    watch->reading_bytes = 0;
    return (gint64)((clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / 1000 * PAUSE_FACTOR);
}

static gpointer run(gpointer data)
{
    struct heap_watch *watch = data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    while (!g_atomic_int_get(&watch->stopping)) {
        gint64 pause_us = poll_once(watch);
        gint64 end_us = g_get_monotonic_time() + pause_us;
        while (!g_atomic_int_get(&watch->stopping) && g_cond_wait_until(&watch->wake, &watch->lock, end_us))
            continue;
    }
    return NULL;
}

struct heap_watch *heap_watch_new(const char *state_folder)
{
    struct heap_watch *watch = g_new0(struct heap_watch, 1);
    watch->folder = state_files_folder(state_folder, FOLDER);
    watch->cgroups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_cgroup);
    watch->processes = g_hash_table_new_full(NULL, NULL, NULL, free_watched);
    g_mutex_init(&watch->lock);
    g_cond_init(&watch->wake);
    return watch;
}

void heap_watch_free(struct heap_watch *watch)
{
    g_mutex_lock(&watch->lock);
    g_atomic_int_set(&watch->stopping, TRUE);
    g_cond_signal(&watch->wake);
    g_mutex_unlock(&watch->lock);
    if (watch->thread)
        g_thread_join(watch->thread);
    g_mutex_clear(&watch->lock);
    g_cond_clear(&watch->wake);
    g_hash_table_unref(watch->cgroups);
    g_hash_table_unref(watch->processes);
    g_strfreev(watch->layout_files);
    g_free(watch->folder);
    g_free(watch);
}

static void list_process(struct heap_watch *watch, const struct period_process *entry)
{
    struct watched *process = g_hash_table_lookup(watch->processes, GUINT_TO_POINTER(entry->pid));
    if (!process || !g_str_equal(process->runtime_id, entry->runtime_id)) {
        process = g_new(struct watched, 1);
        *process = (struct watched){(pid_t)entry->pid, g_strdup(entry->runtime_id), .read_ns = watch->listed_ns};
        g_hash_table_insert(watch->processes, GUINT_TO_POINTER(entry->pid), process);
    }
    g_free(process->name);
    process->name = g_strdup(naming_name(&entry->tracked->naming));
    process->listed_ns = watch->listed_ns;
}

static gboolean is_forgotten(G_GNUC_UNUSED gpointer pid, gpointer process, gpointer watch)
{
    return ((struct heap_watch *)watch)->listed_ns - ((struct watched *)process)->listed_ns > REMEMBERED_NS;
}

void heap_watch_update(struct heap_watch *watch, const struct agent_settings *settings,
                       const struct process_registry *registry)
{
    bool wanted = settings->holders.every_ns || settings->holders.at_share > 0;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    watch->settings = settings->holders;
    watch->listed_ns = monotonic_ns();
    g_strfreev(watch->layout_files);
    watch->layout_files = g_strdupv((char **)settings->options.layout_files->data);
    const GPtrArray *entries = registry_processes(registry);
    for (guint index = 0; wanted && index < entries->len; index++) {
        const struct period_process *entry = entries->pdata[index];
        if (entry->tracked && !entry->withheld)
            list_process(watch, entry);
    }
    g_hash_table_foreach_remove(watch->processes, is_forgotten, watch);
    if (wanted && !watch->thread)
        watch->thread = g_thread_try_new("holders", run, watch, NULL);
}

uint64_t heap_watch_bytes(struct heap_watch *watch)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    return watch->reading_bytes;
}

void heap_watch_explain(struct heap_watch *watch, json_t *report)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    const struct watched *process =
        g_hash_table_lookup(watch->processes, GINT_TO_POINTER(json_number_at(report, "pid")));
    if (!process || !process->holders ||
        g_strcmp0(json_text_at(report, "cause"), death_cause_name(DEATH_OUT_OF_MEMORY)))
        return;
    json_object_set_new(report, "holders", json_deep_copy(process->holders));
    json_object_set_new(report, "holders_time", json_string(process->time));
}
