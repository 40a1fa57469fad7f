#include "record/tracker.h"

#include "proc/procfs.h"
#include "profilers/cpu/cpu_profiler.h"
#include "record/examiner.h"

#define LINKING_NS (2 * MILLISECOND_NS) /* after an exec, the time that libruby usually takes to be mapped */
#define LEFTOVER_NS (2 * SECOND_NS)     /* what targets leave behind has this long to become Ruby */
/* How long a scan waits for pending answers. On a whole host, one slow binary must not hold up the others. */
#define HOST_SCAN_NS (2 * SECOND_NS)
#define TARGET_SCAN_NS (30 * SECOND_NS)

enum {
    MAX_SCANS = 8
};

struct tracker {
    struct examiner examiner;
    const struct tracker *predecessor; /* during a scan */
    GHashTable *processes;             /* pid → struct tracked_process */
    uint64_t last_needed_ns;           /* when a target that keeps the recording going was last seen */
    uint64_t lost_events_seen;
};

static void free_process(gpointer data)
{
    struct tracked_process *process = data;
    ruby_process_free(process->ruby);
    naming_clear(&process->naming);
    g_free(process->alias);
    g_free(process->container_id);
    g_free(process->check_failure);
    g_free(process);
}

struct tracker *tracker_new(const struct profiler_context *context, struct profiler_set *profilers,
                            struct ruby_catalog *catalog, const struct scope *scope,
                            const struct process_observer *observer)
{
    struct tracker *tracker = g_new(struct tracker, 1);
    *tracker = (struct tracker){
        .examiner = {context, profilers, catalog, scope, observer, .due = g_hash_table_new(NULL, NULL)},
        .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
    };
    loader_report_identity(context->loader, observer && observer->watching);
    loader_report_environment(context->loader, observer && observer->changed);
    return tracker;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    g_hash_table_unref(tracker->examiner.due);
    g_hash_table_unref(tracker->processes);
    g_free(tracker);
}

static struct loader *loader_of(const struct tracker *tracker)
{
    return tracker->examiner.context->loader;
}

static struct tracked_process *by_pid(const struct tracker *tracker, uint32_t pid)
{
    return g_hash_table_lookup(tracker->processes, GUINT_TO_POINTER(pid));
}

static struct tracked_process *by_image(const struct tracker *tracker, const struct image_id *image)
{
    struct tracked_process *process = by_pid(tracker, image->pid);
    return process && same_image(&process->image, image) ? process : NULL;
}

static void stop_profiling(struct tracker *tracker, struct tracked_process *process, uint64_t time_ns)
{
    profiler_set_remove_process(tracker->examiner.profilers, process, time_ns);
    if (tracker->examiner.observer && tracker->examiner.observer->ended)
        tracker->examiner.observer->ended(tracker->examiner.observer->context, process, time_ns);
}

static void end(struct tracker *tracker, struct tracked_process *process, uint64_t time_ns)
{
    examiner_count_lost_ticks(&tracker->examiner, process);
    if (process->governed)
        stop_profiling(tracker, process, time_ns);
    else if (process->check_failure)
        examiner_refuse(&tracker->examiner, process, process->check_failure);
    examiner_schedule(&tracker->examiner, process, NEVER_NS);
    g_hash_table_remove(tracker->processes, GUINT_TO_POINTER(process->image.pid));
}

/* Whatever had the pid before has ended. */
static struct tracked_process *add(struct tracker *tracker, const struct image_id *image)
{
    struct tracked_process *earlier = by_pid(tracker, image->pid);
    if (earlier)
        end(tracker, earlier, image->born_ns);
    struct tracked_process *process = g_new0(struct tracked_process, 1);
    process->image = *image;
    process->naming.named_by_title = tracker->examiner.context->options->command_lines;
    process->next_exam_ns = NEVER_NS;
    g_hash_table_insert(tracker->processes, GUINT_TO_POINTER(image->pid), process);
    return process;
}

/* The titles that it has overwritten can be learnt nowhere else. */
static void take_over_naming(const struct tracker *tracker, struct tracked_process *process)
{
    const struct tracked_process *earlier =
        tracker->predecessor ? by_pid(tracker->predecessor, process->image.pid) : NULL;
    struct process_entry entry;
    if (earlier && loader_get_image(loader_of(tracker->predecessor), &earlier->image, &entry))
        naming_inherit(&process->naming, &earlier->naming);
}

/* Starts tracking a process that the kernel has an entry for, and whose announcement we have not seen. */
static struct tracked_process *track_entry(struct tracker *tracker, const struct image_id *image)
{
    struct process_entry entry;
    if (!loader_get_image(loader_of(tracker), image, &entry))
        return NULL;
    struct tracked_process *process = add(tracker, image);
    process->followed = entry.followed;
    process->just_executed = entry.executed;
    take_over_naming(tracker, process);
    examiner_decide_scope(&tracker->examiner, process);
    examiner_examine(&tracker->examiner, process, monotonic_ns());
    return process;
}

struct tracked_process *tracker_find(struct tracker *tracker, const struct image_id *image)
{
    struct tracked_process *process = by_image(tracker, image);
    return process ? process : track_entry(tracker, image);
}

/* Gives whether the pid was new to the kernel. */
static bool add_entry(struct tracker *tracker, pid_t pid, bool followed)
{
    struct process_entry entry = {.image = {.born_ns = monotonic_ns(), .pid = (uint32_t)pid}, .followed = followed};
    if (!loader_add_process(loader_of(tracker), &entry))
        return false;
    /* If it ended before it had an entry, no exit will be reported. */
    struct process_status status;
    if (procfs_status(pid, &status))
        track_entry(tracker, &entry.image);
    else
        loader_remove_process(loader_of(tracker), entry.image.pid);
    return true;
}

static gboolean is_awaited(gpointer key, gpointer process, gpointer examiner)
{
    (void)key;
    return ((const struct tracked_process *)process)->pending_since_ns && examiner_wants(examiner, process);
}

static void await_answers(struct tracker *tracker)
{
    uint64_t end_ns =
        monotonic_ns() + (scope_kind(tracker->examiner.scope) == SCOPE_HOST ? HOST_SCAN_NS : TARGET_SCAN_NS);
    while (g_hash_table_find(tracker->examiner.due, is_awaited, &tracker->examiner) && monotonic_ns() < end_ns) {
        g_usleep(SOONEST_RETRY_NS / 1000);
        tracker_examine(tracker, monotonic_ns());
    }
}

void tracker_scan(struct tracker *tracker, const struct tracker *predecessor)
{
    tracker->predecessor = predecessor;
    /* The kernel follows a process's forks once it has an entry; those from just before need another round. */
    bool followed = scope_kind(tracker->examiner.scope) != SCOPE_HOST;
    bool found = true;
    for (int round = 0; round < (followed ? MAX_SCANS : 2) && found; round++) {
        g_autoptr(GArray) members = scope_members(tracker->examiner.scope);
        found = false;
        for (guint index = 0; index < members->len; index++)
            found |= add_entry(tracker, g_array_index(members, pid_t, index), followed);
    }
    tracker->examiner.had_targets |= scope_kind(tracker->examiner.scope) == SCOPE_PIDS;
    tracker->predecessor = NULL;
    await_answers(tracker);
}

static void handle_fork(struct tracker *tracker, const struct process_record *record)
{
    const struct tracked_process *parent = by_image(tracker, &record->parent);
    if (!parent) {
        tracker_find(tracker, &record->header.image);
        return;
    }
    struct tracked_process *child = add(tracker, &record->header.image);
    child->forked = record->state == PROCESS_RUBY;
    child->followed = parent->followed;
    child->ruby = parent->ruby ? ruby_process_fork(parent->ruby, (pid_t)child->image.pid) : NULL;
    child->parent = parent->image;
    naming_inherit(&child->naming, &parent->naming);
    child->container_id = g_strdup(parent->container_id);

    /* What counts is the entry that the child inherited, which may be from before the parent was examined. */
    if (record->state == PROCESS_RUBY && child->ruby)
        examiner_start_profiling(&tracker->examiner, child);
    else if (record->state != PROCESS_IGNORED || child->ruby)
        examiner_schedule(&tracker->examiner, child, record->time_ns);
}

static void handle_exec(struct tracker *tracker, const struct process_record *record)
{
    const struct tracked_process *before = by_pid(tracker, record->header.image.pid);
    bool named = before && before->named && record->followed;
    struct tracked_process *process = add(tracker, &record->header.image);
    process->followed = record->followed;
    process->named = named;
    process->just_executed = true;
    examiner_schedule(&tracker->examiner, process, record->time_ns + LINKING_NS);
}

static void handle_unexamined(struct tracker *tracker, const struct process_record *record)
{
    struct tracked_process *process = tracker_find(tracker, &record->header.image);
    if (process && process->governed) {
        cpu_add_unwalked(tracker->examiner.context, process, record->header.tid, 1, process->first_stage);
    } else if (process) {
        process->unwalked++;
        process->unwalked_tid = record->header.tid;
        if (record->state == PROCESS_IGNORED && !process->ruby)
            examiner_schedule(&tracker->examiner, process, record->time_ns);
    } else if (record->time_ns + OVERDUE_NS < monotonic_ns()) {
        examiner_count_unexamined(&tracker->examiner, record->followed, 1);
    }
}

void tracker_handle(struct tracker *tracker, const struct process_record *record)
{
    struct tracked_process *known = by_image(tracker, &record->header.image);
    struct tracked_process *ending =
        record->header.kind == RECORD_EXEC ? by_pid(tracker, record->header.image.pid) : known;
    if (ending && record->ticks_left)
        ending->ticks_left = record->ticks_left;
    if (record->header.kind == RECORD_UNEXAMINED)
        handle_unexamined(tracker, record);
    else if (record->header.kind == RECORD_EXIT && known)
        end(tracker, known, record->time_ns);
    else if (record->header.kind == RECORD_FORK && !known)
        handle_fork(tracker, record);
    else if (record->header.kind == RECORD_EXEC && !known)
        handle_exec(tracker, record);
}

void tracker_handle_identity(struct tracker *tracker, const struct identity_record *record)
{
    struct tracked_process *process = tracker_find(tracker, &record->header.image);
    if (process)
        tracker->examiner.observer->changed(tracker->examiner.observer->context, process, record);
}

/* After the ring has dropped process events, the kernel's table is the truth. */
static void reconcile(struct tracker *tracker, uint64_t now_ns)
{
    g_autoptr(GList) all = g_hash_table_get_values(tracker->processes);
    for (const GList *link = all; link; link = link->next) {
        struct tracked_process *process = link->data;
        struct process_entry entry;
        if (!loader_get_process(loader_of(tracker), process->image.pid, &entry))
            end(tracker, process, now_ns);
        else
            tracker_find(tracker, &entry.image);
    }
}

void tracker_reconsider(struct tracker *tracker, uint64_t now_ns)
{
    loader_report_identity(loader_of(tracker), tracker->examiner.observer && tracker->examiner.observer->watching);
    g_autoptr(GList) all = g_hash_table_get_values(tracker->processes);
    for (const GList *link = all; link; link = link->next) {
        struct tracked_process *process = link->data;
        if (!process->governed || !examiner_exclude_unless_admitted(&tracker->examiner, process, now_ns))
            continue;
        stop_profiling(tracker, process, now_ns);
        process->forked = process->just_executed = false;
        process->first_stage = RUBY_IN_PROGRAM;
    }
}

uint64_t tracker_examine(struct tracker *tracker, uint64_t now_ns)
{
    uint64_t lost_events = loader_state(loader_of(tracker))->lost_events;
    if (lost_events != tracker->lost_events_seen) {
        tracker->lost_events_seen = lost_events;
        reconcile(tracker, now_ns);
    }

    uint64_t next_ns = NEVER_NS;
    g_autoptr(GList) due = g_hash_table_get_values(tracker->examiner.due);
    for (const GList *link = due; link; link = link->next) {
        struct tracked_process *process = link->data;
        if (process->next_exam_ns <= now_ns)
            examiner_examine(&tracker->examiner, process, now_ns);
        next_ns = MIN(next_ns, process->next_exam_ns);
    }
    const struct process_observer *observer = tracker->examiner.observer;
    uint64_t next_look_ns = observer && observer->look ? observer->look(observer->context, now_ns) : NEVER_NS;
    return MIN(next_ns, next_look_ns);
}

bool tracker_targets_ended(struct tracker *tracker, uint64_t now_ns)
{
    if (!tracker->examiner.had_targets)
        return false;
    bool leftovers = false;
    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, tracker->processes); g_hash_table_iter_next(&cursor, NULL, &value);) {
        const struct tracked_process *process = value;
        bool may_be_ruby = process->ruby || process->pending_since_ns;
        if (process->followed && (process->named || may_be_ruby || scope_kind(tracker->examiner.scope) != SCOPE_PIDS)) {
            tracker->last_needed_ns = now_ns;
            return false;
        }
        leftovers |= process->followed;
    }
    return !leftovers || now_ns - tracker->last_needed_ns >= LEFTOVER_NS;
}

void tracker_finish(struct tracker *tracker, uint64_t now_ns)
{
    g_autoptr(GList) all = g_hash_table_get_values(tracker->processes);
    for (const GList *link = all; link; link = link->next) {
        struct tracked_process *process = link->data;
        struct process_entry entry;
        if (process->governed && loader_get_image(loader_of(tracker), &process->image, &entry))
            process->ticks_left = entry.notes.ticks;
        end(tracker, process, now_ns);
    }
}

void tracker_retarget(struct tracker *tracker, const struct scope *scope)
{
    g_autoptr(GList) all = g_hash_table_get_values(tracker->processes);
    for (const GList *link = all; link; link = link->next)
        loader_remove_process(loader_of(tracker), ((const struct tracked_process *)link->data)->image.pid);
    tracker_finish(tracker, monotonic_ns());
    tracker->examiner.scope = scope;
    tracker_scan(tracker, NULL);
}
