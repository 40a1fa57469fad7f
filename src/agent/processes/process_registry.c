#include "agent/processes/process_registry.h"

#include "agent/config/rules.h"
#include "agent/processes/identity.h"
#include "proc/procfs.h"
#include "proc/scope/cgroup.h"

#include <string.h>

struct process_registry {
    struct process_observer observer;
    struct notices *notices;
    const GPtrArray *include;
    const GPtrArray *exclude;
    GPtrArray *processes; /* of this period, oldest first */
    GHashTable *running;  /* pid → struct period_process */
    uint32_t capacity;
    uint64_t looks_from_ns; /* these two are no later than any process's */
    uint64_t looks_by_ns;
};

static struct period_process *running_with(const struct process_registry *registry, const struct image_id *image)
{
    struct period_process *entry = g_hash_table_lookup(registry->running, GUINT_TO_POINTER(image->pid));
    return entry && same_image(&entry->tracked->image, image) ? entry : NULL;
}

static bool has_rules(const struct process_registry *registry)
{
    return registry->include->len + registry->exclude->len > 0;
}

static struct candidate candidate_of(const struct tracked_process *process, uid_t user, const char *membership)
{
    return (struct candidate){process->naming.earlier_titles, process->naming.title, user, membership};
}

static bool rules_allow(const struct process_registry *registry, const struct tracked_process *process, uid_t user,
                        const char *membership)
{
    struct candidate candidate = candidate_of(process, user, membership);
    return rules_admit(registry->include, registry->exclude, &candidate);
}

/* A title that matches an exclusion is kept among the earlier titles, so it still excludes the process and its forks
 * after a retitling. */
static void note_title(const struct process_registry *registry, struct tracked_process *process, const char *title)
{
    naming_retitle(&process->naming, title);
    struct candidate candidate = candidate_of(process, NO_USER, NULL);
    if (rules_hinge_on_title(registry->exclude, &candidate))
        naming_keep_title(&process->naming, candidate.title);
}

/* An exclusion that has held for a moment withholds the whole period. An inclusion has to hold only at its end. */
static void apply_rules(const struct process_registry *registry, struct period_process *entry,
                        struct tracked_process *process)
{
    struct candidate candidate = candidate_of(process, entry->user, entry->membership);
    entry->withheld |= rules_match(registry->exclude, &candidate);
    process->withheld = entry->withheld || !rules_allow(registry, process, entry->user, entry->membership);
}

static bool admits(void *context, struct tracked_process *process)
{
    struct process_registry *registry = context;
    struct period_process *entry = running_with(registry, &process->image);
    if (has_rules(registry)) {
        pid_t pid = (pid_t)process->image.pid;
        g_autofree char *title = procfs_title(pid);
        g_autofree char *membership = cgroup_membership(pid);
        uid_t user = procfs_user(pid);
        /* It is exiting, and ended() applies the rules to what was last seen of it. */
        if (!title || !title[0] || !membership || user == NO_USER)
            return entry != NULL;
        note_title(registry, process, title);
        if (entry) {
            entry->user = user;
            g_free(entry->membership);
            entry->membership = g_strdup(membership);
            apply_rules(registry, entry, process);
        } else if (!rules_allow(registry, process, user, membership)) {
            return false;
        }
    }
    /* Refusing a withheld process ends its entry. It gets a new one, with a new runtime id, once the rules admit it. */
    return !(entry && process->withheld) && registry_count(registry) + !entry <= registry->capacity;
}

/* The text of /proc/PID/cgroup after a move. */
static char *membership_after(const char *before, const struct identity_record *move)
{
    g_autofree char *prefix = g_strdup_printf("%d:", move->hierarchy);
    g_auto(GStrv) lines = g_strsplit(before ? before : "", "\n", -1);
    GString *after = g_string_new(NULL);
    for (char **line = lines; *line; line++)
        if (**line && !g_str_has_prefix(*line, prefix))
            g_string_append_printf(after, "%s\n", *line);
    g_string_append_printf(after, "%s:%.*s\n", prefix, (int)move->length, move->text);
    return g_string_free(after, FALSE);
}

static void changed(void *context, struct tracked_process *process, const struct identity_record *record)
{
    const struct process_registry *registry = context;
    struct period_process *entry = running_with(registry, &process->image);
    if (record->hierarchy == A_VARIABLE) {
        g_autofree char *text = g_strndup(record->text, record->length);
        if (entry)
            declaration_note(&entry->declared, text, (pid_t)entry->pid, registry->notices);
        return;
    }
    if (record->hierarchy == NO_HIERARCHY) {
        g_autofree char *title = title_from_arguments(record->text, record->length, record->length);
        note_title(registry, process, title);
    }
    if (!entry)
        return;
    if (record->hierarchy != NO_HIERARCHY) {
        g_autofree char *before = entry->membership;
        entry->membership = membership_after(before, record);
    }
    if (record->user != NO_USER)
        entry->user = record->user;
    apply_rules(registry, entry, process);
}

static void refresh_declared(struct process_registry *registry, struct period_process *entry)
{
    declaration_refresh(&entry->declared, entry->tracked->ruby, entry->born_ns, registry->notices);
}

/* Gives whether what it declares is to be read now. */
static bool take_look(struct period_process *entry, uint64_t now_ns)
{
    return look_plan_take(&entry->looks,
                          &(struct look){now_ns, now_ns - MIN(entry->born_ns, now_ns),
                                         process_cpu_ns((pid_t)entry->pid), declaration_awaits_id(&entry->declared)});
}

static void note_next_look(struct process_registry *registry, const struct period_process *entry)
{
    registry->looks_from_ns = MIN(registry->looks_from_ns, entry->looks.from_ns);
    registry->looks_by_ns = MIN(registry->looks_by_ns, entry->looks.by_ns);
}

static void refresh(struct process_registry *registry, struct period_process *entry)
{
    const struct ruby_process *ruby = entry->tracked->ruby;
    g_autofree char *membership = cgroup_membership((pid_t)entry->pid);
    refresh_declared(registry, entry);
    /* The files that name a container may appear a moment after its first process. */
    bool unnamed = json_object_get(entry->place, TAG_CONTAINER_ID) && entry->sequence == 0;
    bool moved = membership && (unnamed || g_strcmp0(membership, entry->place_membership) != 0);
    /* One that is exiting has no memory. Its files in /proc are still there, but no longer say where it ran. */
    if (!entry->place || (moved && procfs_rss((pid_t)entry->pid) > 0)) {
        json_decref(entry->place);
        entry->place = identity_of_place(ruby, membership, registry->notices);
        g_free(entry->place_membership);
        entry->place_membership = g_steal_pointer(&membership);
    }
}

static uint64_t look(void *context, uint64_t now_ns)
{
    struct process_registry *registry = context;
    if (now_ns < registry->looks_from_ns)
        return registry->looks_by_ns;
    registry->looks_from_ns = registry->looks_by_ns = NEVER_NS;
    for (guint index = 0; index < registry->processes->len; index++) {
        struct period_process *entry = registry->processes->pdata[index];
        if (!entry->tracked || entry->sequence > 0)
            continue;
        if (entry->looks.from_ns <= now_ns && take_look(entry, now_ns))
            refresh_declared(registry, entry);
        note_next_look(registry, entry);
    }
    return registry->looks_by_ns;
}

void registry_refresh(struct process_registry *registry)
{
    for (guint index = 0; index < registry->processes->len; index++) {
        struct period_process *entry = registry->processes->pdata[index];
        if (entry->tracked)
            refresh(registry, entry);
    }
}

/* Adds a running process to the period. It owns a copy of all that the model refers to. */
static struct period_process *add_running(struct process_registry *registry, const struct period_process *model)
{
    struct period_process *entry = g_memdup2(model, sizeof(*model));
    json_incref(entry->place);
    declaration_retain(&entry->declared);
    entry->runtime_id = g_strdup(model->runtime_id);
    entry->place_membership = g_strdup(model->place_membership);
    entry->membership = g_strdup(model->membership);
    g_ptr_array_add(registry->processes, entry);
    g_hash_table_insert(registry->running, GUINT_TO_POINTER(entry->pid), entry);
    return entry;
}

/* An image that was not seen to start may be as old as its process. */
static uint64_t birth_of(const struct tracked_process *process)
{
    struct process_status status;
    if (process->forked || process->just_executed || !procfs_status((pid_t)process->image.pid, &status))
        return process->image.born_ns;
    uint64_t now_ns = monotonic_ns();
    return now_ns - MIN(status.age_ns, now_ns);
}

static void began(void *context, struct tracked_process *process, uint64_t time_ns)
{
    struct process_registry *registry = context;
    const struct period_process *parent = process->forked ? running_with(registry, &process->parent) : NULL;
    g_autofree char *membership = parent ? NULL : cgroup_membership((pid_t)process->image.pid);
    g_free(process->alias);
    process->alias = g_uuid_string_random();
    struct period_process model =
        parent ? *parent
               : (struct period_process){.membership = membership, .user = procfs_user((pid_t)process->image.pid)};
    model.tracked = process;
    model.pid = process->image.pid;
    model.runtime_id = process->alias;
    model.sequence = 0;
    model.began_ns = time_ns;
    model.born_ns = birth_of(process);
    model.ended_ns = NEVER_NS;
    model.withheld = false;
    model.looks = (struct look_plan){0};
    struct period_process *entry = add_running(registry, &model);
    if (parent)
        declaration_fork(&entry->declared);
    apply_rules(registry, entry, process);
    take_look(entry, monotonic_ns());
    note_next_look(registry, entry);
    refresh(registry, entry);
}

static void untrack(struct period_process *entry)
{
    entry->name = g_strdup(naming_name(&entry->tracked->naming));
    entry->tracked = NULL;
}

static void ended(void *context, const struct tracked_process *process, uint64_t time_ns)
{
    struct process_registry *registry = context;
    struct period_process *entry = running_with(registry, &process->image);
    entry->idle = !process->sampled && entry->sequence == 0;
    entry->withheld |= !rules_allow(registry, process, entry->user, entry->membership);
    entry->ended_ns = time_ns;
    untrack(entry);
    g_hash_table_remove(registry->running, GUINT_TO_POINTER(entry->pid));
}

struct process_registry *registry_new(struct notices *notices)
{
    struct process_registry *registry = g_new(struct process_registry, 1);
    *registry = (struct process_registry){
        .observer = {registry, admits, began, ended, changed, look, false},
        .notices = notices,
        .processes = g_ptr_array_new_with_free_func(period_process_free),
        .running = g_hash_table_new(NULL, NULL),
        .capacity = UINT32_MAX,
    };
    return registry;
}

void registry_free(struct process_registry *registry)
{
    if (!registry)
        return;
    g_hash_table_unref(registry->running);
    g_ptr_array_unref(registry->processes);
    g_free(registry);
}

void registry_set_rules(struct process_registry *registry, const struct agent_settings *settings)
{
    registry->include = settings->include;
    registry->exclude = settings->exclude;
    registry->observer.watching = has_rules(registry);
}

void registry_set_capacity(struct process_registry *registry, uint32_t processes)
{
    registry->capacity = processes;
}

uint32_t registry_count(const struct process_registry *registry)
{
    return g_hash_table_size(registry->running);
}

const GPtrArray *registry_processes(const struct process_registry *registry)
{
    return registry->processes;
}

struct process_observer *registry_observer(struct process_registry *registry)
{
    return &registry->observer;
}

struct period *registry_close_period(struct process_registry *registry, const struct agent_settings *settings,
                                     struct profile *profile, uint64_t end_ns)
{
    struct period *period = g_new(struct period, 1);
    *period = (struct period){profile, end_ns, registry->processes, json_incref(settings->tags), settings->gems, 0};
    registry->processes = g_ptr_array_new_with_free_func(period_process_free);
    for (guint index = 0; index < period->processes->len; index++) {
        struct period_process *entry = period->processes->pdata[index];
        period->payloads += !entry->withheld && !entry->idle;
        if (!entry->tracked)
            continue;
        add_running(registry, entry)->sequence += !entry->withheld;
        untrack(entry);
    }
    return period;
}
