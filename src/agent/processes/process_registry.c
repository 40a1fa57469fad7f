#include "agent/processes/process_registry.h"

#include "agent/config/rules.h"
#include "agent/processes/identity.h"
#include "proc/procfs.h"
#include "proc/scope/cgroup.h"

#include <string.h>

struct member {
    const struct tracked_process *process; /* NULL once it has ended */
    uint32_t pid;
    char *runtime_id;
    uint32_t sequence;
    uint64_t began_ns;
    uint64_t ended_ns;
    bool withheld; /* a rule has turned against it, so what it has gathered is not shipped either */
    bool idle;     /* a child that was forked only to run another program, and is not worth a profile */
    char *name;    /* once it has ended */

    /* As last seen. A forked child starts with its parent's. */
    json_t *place;
    json_t *declared;
    uint64_t declared_stamp;
    char *place_membership; /* that `place` was made from */
    char *membership;       /* these two are for the rules */
    uid_t user;
};

struct process_registry {
    struct recorder_observer observer;
    struct notices *notices;
    const struct agent_settings *settings;
    const GPtrArray *include;
    const GPtrArray *exclude;
    GPtrArray *members;  /* of this period, oldest first */
    GHashTable *running; /* pid → struct member */
    uint32_t capacity;
};

static void free_member(gpointer data)
{
    struct member *member = data;
    json_decref(member->place);
    json_decref(member->declared);
    g_free(member->runtime_id);
    g_free(member->name);
    g_free(member->place_membership);
    g_free(member->membership);
    g_free(member);
}

static struct member *running_with(const struct process_registry *registry, const struct image_id *image)
{
    struct member *member = g_hash_table_lookup(registry->running, GUINT_TO_POINTER(image->pid));
    return member && member->process->image.born_ns == image->born_ns ? member : NULL;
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

/* A title that an exclusion names stays with the process and its forks. */
static void note_title(const struct process_registry *registry, struct tracked_process *process, const char *title)
{
    naming_retitle(&process->naming, title);
    struct candidate candidate = candidate_of(process, NO_USER, NULL);
    if (rules_hinge_on_title(registry->exclude, &candidate))
        naming_keep_title(&process->naming, candidate.title);
}

/* An exclusion that has held for a moment withholds the whole period. An inclusion has to hold only at its end. */
static void judge(const struct process_registry *registry, struct member *member, struct tracked_process *process)
{
    struct candidate candidate = candidate_of(process, member->user, member->membership);
    member->withheld |= rules_match(registry->exclude, &candidate);
    process->withheld = member->withheld || !rules_allow(registry, process, member->user, member->membership);
}

static bool admits(void *context, struct tracked_process *process)
{
    struct process_registry *registry = context;
    struct member *member = running_with(registry, &process->image);
    if (has_rules(registry)) {
        pid_t pid = (pid_t)process->image.pid;
        g_autofree char *title = procfs_title(pid);
        g_autofree char *membership = cgroup_membership(pid);
        uid_t user = procfs_user(pid);
        /* A member that is just ending is judged then. */
        if (!title || !title[0] || !membership || user == NO_USER)
            return member != NULL;
        note_title(registry, process, title);
        if (member) {
            member->user = user;
            g_free(member->membership);
            member->membership = g_strdup(membership);
            judge(registry, member, process);
        } else if (!rules_allow(registry, process, user, membership)) {
            return false;
        }
    }
    /* One that is withheld ends here, and begins anew if no rule is against it any more. */
    return !(member && process->withheld) && registry_count(registry) + !member <= registry->capacity;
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
    if (record->hierarchy == NO_HIERARCHY) {
        g_autofree char *title = title_from_arguments(record->text, record->length, record->length);
        note_title(registry, process, title);
    }
    struct member *member = running_with(registry, &process->image);
    if (!member)
        return;
    if (record->hierarchy != NO_HIERARCHY) {
        g_autofree char *before = member->membership;
        member->membership = membership_after(before, record);
    }
    if (record->user != NO_USER)
        member->user = record->user;
    judge(registry, member, process);
}

/* One that is ending still has its files in /proc, but they no longer say where it ran. */
static bool has_memory(const struct member *member)
{
    return procfs_rss((pid_t)member->pid) > 0;
}

static void refresh_declared(struct process_registry *registry, struct member *member)
{
    json_t *declared = identity_declared(member->process->ruby, &member->declared_stamp, registry->notices);
    if (declared) {
        json_decref(member->declared);
        member->declared = declared;
    }
}

static void refresh(struct process_registry *registry, struct member *member)
{
    const struct ruby_process *ruby = member->process->ruby;
    g_autofree char *membership = cgroup_membership((pid_t)member->pid);
    refresh_declared(registry, member);
    /* The files that name a container may appear a moment after its first process. */
    bool unnamed = json_object_get(member->place, TAG_CONTAINER_ID) && member->sequence == 0;
    bool moved = membership && (unnamed || g_strcmp0(membership, member->place_membership) != 0);
    if (!member->place || (moved && has_memory(member))) {
        json_decref(member->place);
        member->place = identity_of_place(ruby, membership, registry->notices);
        g_free(member->place_membership);
        member->place_membership = g_steal_pointer(&membership);
    }
}

void registry_refresh_new(struct process_registry *registry)
{
    for (guint index = 0; index < registry->members->len; index++) {
        struct member *member = registry->members->pdata[index];
        if (member->process && member->sequence == 0)
            refresh_declared(registry, member);
    }
}

void registry_refresh(struct process_registry *registry)
{
    for (guint index = 0; index < registry->members->len; index++) {
        struct member *member = registry->members->pdata[index];
        if (member->process)
            refresh(registry, member);
    }
}

static void began(void *context, struct tracked_process *process, uint64_t time_ns)
{
    struct process_registry *registry = context;
    const struct member *parent = process->forked ? running_with(registry, &process->parent) : NULL;
    struct member *member = g_new(struct member, 1);
    *member = (struct member){
        .process = process,
        .pid = process->image.pid,
        .runtime_id = g_uuid_string_random(),
        .began_ns = time_ns,
        .place = parent ? json_incref(parent->place) : NULL,
        .declared = parent ? json_incref(parent->declared) : NULL,
        .declared_stamp = parent ? parent->declared_stamp : 0,
        .place_membership = parent ? g_strdup(parent->place_membership) : NULL,
        .membership = parent ? g_strdup(parent->membership) : cgroup_membership((pid_t)process->image.pid),
        .user = parent ? parent->user : procfs_user((pid_t)process->image.pid),
    };
    judge(registry, member, process);
    refresh(registry, member);
    g_free(process->alias);
    process->alias = g_strdup(member->runtime_id);
    g_ptr_array_add(registry->members, member);
    g_hash_table_insert(registry->running, GUINT_TO_POINTER(member->pid), member);
}

static void ended(void *context, const struct tracked_process *process, uint64_t time_ns)
{
    struct process_registry *registry = context;
    struct member *member = running_with(registry, &process->image);
    member->idle = !process->sampled && member->sequence == 0;
    member->withheld |= !rules_allow(registry, process, member->user, member->membership);
    member->name = g_strdup(naming_name(&process->naming));
    member->ended_ns = time_ns;
    member->process = NULL;
    g_hash_table_remove(registry->running, GUINT_TO_POINTER(member->pid));
}

struct process_registry *registry_new(struct notices *notices)
{
    struct process_registry *registry = g_new(struct process_registry, 1);
    *registry = (struct process_registry){
        .observer = {registry, {registry, admits, changed, false}, began, ended, NULL},
        .notices = notices,
        .members = g_ptr_array_new_with_free_func(free_member),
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
    g_ptr_array_unref(registry->members);
    g_free(registry);
}

void registry_set_rules(struct process_registry *registry, const struct agent_settings *settings)
{
    registry->include = settings->include;
    registry->exclude = settings->exclude;
    registry->observer.filter.watching = has_rules(registry);
}

void registry_configure(struct process_registry *registry, const struct agent_settings *settings)
{
    registry->settings = settings;
    registry_set_rules(registry, settings);
}

void registry_set_capacity(struct process_registry *registry, uint32_t processes)
{
    registry->capacity = processes;
}

uint32_t registry_count(const struct process_registry *registry)
{
    return g_hash_table_size(registry->running);
}

struct recorder_observer *registry_observer(struct process_registry *registry)
{
    return &registry->observer;
}

/* The values are shared, and never changed, so another thread may have the result. */
static json_t *tags_of(const struct process_registry *registry, const struct member *member)
{
    json_t *tags = json_copy(member->place);
    json_object_update(tags, registry->settings->tags);
    json_object_update(tags, member->declared);
    json_object_set_new(tags, TAG_RUNTIME_ID, json_string(member->runtime_id));
    json_object_set_new(tags, TAG_PROCESS_ID, json_sprintf("%u", member->pid));
    return tags;
}

struct period *registry_close_period(struct process_registry *registry, struct profile *profile, uint64_t end_ns)
{
    struct period *period = period_new(profile, registry->settings->gems);
    uint64_t start_ns = end_ns - (uint64_t)profile_get_header(profile)->duration_ns;
    g_autoptr(GPtrArray) members = g_steal_pointer(&registry->members);
    registry->members = g_ptr_array_new_with_free_func(free_member);
    g_ptr_array_set_free_func(members, NULL);

    for (guint index = 0; index < members->len; index++) {
        struct member *member = members->pdata[index];
        if (member->withheld)
            period_withhold(period, member->pid);
        else if (!member->idle)
            period_add(period,
                       &(struct participant){
                           .tags = tags_of(registry, member),
                           .name = g_strdup(member->process ? naming_name(&member->process->naming) : member->name),
                           .pid = member->pid,
                           .sequence = member->sequence++,
                           .late_ns = member->began_ns - MIN(start_ns, member->began_ns),
                           .early_ns = member->process ? 0 : end_ns - MIN(member->ended_ns, end_ns),
                       });
        member->began_ns = 0;
        if (member->process)
            g_ptr_array_add(registry->members, member);
        else
            free_member(member);
    }
    return period;
}
