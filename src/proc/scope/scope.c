#include "proc/scope/scope.h"

#include "proc/procfs.h"
#include "proc/scope/cgroup.h"
#include "proc/scope/container.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_GENERATIONS = 4096
};

struct scope {
    enum scope_kind kind;
    GArray *pids;
    bool childless;
    struct cgroup *cgroup;
    char *name; /* of a container or a pod */
    GRegex *pattern;
    GArray *own_ancestry; /* the profiler and its ancestors, whose command lines hold the pattern */
};

static pid_t parent_of(pid_t pid)
{
    struct process_status status;
    return procfs_status(pid, &status) ? status.parent : 0;
}

static bool holds(const GArray *pids, pid_t pid)
{
    for (guint index = 0; index < pids->len; index++)
        if (g_array_index(pids, pid_t, index) == pid)
            return true;
    return false;
}

static bool add_pid(struct scope *scope, const char *word, GError **error)
{
    gint64 number;
    if (!g_ascii_string_to_signed(word, 10, 1, G_MAXINT32, &number, NULL))
        return fail(error, "--pid takes process ids separated by commas, not \"%s\"", word);

    /* top(1) and htop show threads' ids, and /proc answers for those too. */
    pid_t pid = procfs_process_of((pid_t)number);
    struct process_status status;
    if (!pid || !procfs_status(pid, &status)) {
        errno = ESRCH;
        return procfs_fail((pid_t)number, error);
    }
    if (!holds(scope->pids, pid))
        g_array_append_val(scope->pids, pid);
    return true;
}

static bool take_pids(struct scope *scope, const char *argument, GError **error)
{
    /* Spaces and newlines too, as pgrep and pidof print them. */
    g_auto(GStrv) words = g_strsplit_set(argument, ", \t\r\n", -1);
    for (char **word = words; *word; word++)
        if (**word && !add_pid(scope, *word, error))
            return false;
    return scope->pids->len > 0 || fail(error, "--pid needs a process id; `rbprof-bpf ps` lists the Ruby ones");
}

static char *pod_label_of(pid_t pid)
{
    g_autoptr(Pod) pod = pod_of(pid);
    return pod ? pod_label(pod) : NULL;
}

/* A shortened name must fit exactly one of the things that are running. */
static bool check_unique(const struct scope *scope, const char *noun, char *(*full_name_of)(pid_t), GError **error)
{
    g_autofree char *first = NULL;
    g_autoptr(GArray) pids = procfs_pids();
    for (guint index = 0; index < pids->len; index++) {
        pid_t pid = g_array_index(pids, pid_t, index);
        g_autofree char *name = scope_names(scope, pid) ? full_name_of(pid) : NULL;
        if (name && first && strcmp(name, first) != 0)
            return fail(error, "%s %s is ambiguous; give %s or %s", noun, scope->name, first, name);
        if (!first)
            first = g_steal_pointer(&name);
    }
    return first || fail(error, "no process is in a %s %s; `rbprof-bpf ps` lists those with Ruby", noun, scope->name);
}

static bool take_container(struct scope *scope, const char *argument, GError **error)
{
    /* kubectl prints an id as "containerd://ID". */
    const char *after_runtime = strstr(argument, "://");
    scope->name = g_ascii_strdown(after_runtime ? after_runtime + strlen("://") : argument, -1);
    if (!scope->name[0] || scope->name[strspn(scope->name, "0123456789abcdef-")])
        return fail(error, "--container takes a container's id or its start, as `docker ps` shows, not \"%s\"",
                    argument);
    return check_unique(scope, "container", container_id_of, error);
}

static bool take_pattern(struct scope *scope, const char *argument, GError **error)
{
    if (!argument[0] || !g_utf8_validate(argument, -1, NULL))
        return fail(error, "--match needs a regular expression, in UTF-8; with no target, every Ruby is taken");
    scope->pattern = g_regex_new(argument, 0, 0, error);
    if (!scope->pattern) {
        g_prefix_error(error, "--match: ");
        return false;
    }
    for (pid_t pid = getpid(); pid > 0 && scope->own_ancestry->len < MAX_GENERATIONS; pid = parent_of(pid))
        g_array_append_val(scope->own_ancestry, pid);
    return true;
}

static bool take_argument(struct scope *scope, const char *argument, GError **error)
{
    switch (scope->kind) {
    case SCOPE_PIDS:
        return take_pids(scope, argument, error);
    case SCOPE_CGROUP:
        /* An unset shell variable must not come to mean the root group, which is the whole host. */
        if (!argument[0])
            return fail(error, "--cgroup needs a folder under /sys/fs/cgroup, or a name from /proc/PID/cgroup");
        scope->cgroup = cgroup_new(argument, error);
        return scope->cgroup != NULL;
    case SCOPE_CONTAINER:
        return take_container(scope, argument, error);
    case SCOPE_POD:
        scope->name = g_strdup(argument);
        return check_unique(scope, "pod", pod_label_of, error);
    case SCOPE_MATCH:
        return take_pattern(scope, argument, error);
    case SCOPE_HOST:
        break;
    }
    return true;
}

static struct scope *empty_scope(enum scope_kind kind)
{
    struct scope *scope = g_new0(struct scope, 1);
    scope->kind = kind;
    scope->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    scope->own_ancestry = g_array_new(FALSE, FALSE, sizeof(pid_t));
    return scope;
}

struct scope *scope_new(enum scope_kind kind, const char *argument, GError **error)
{
    g_autoptr(Scope) scope = empty_scope(kind);
    return procfs_check(error) && take_argument(scope, argument, error) ? g_steal_pointer(&scope) : NULL;
}

struct scope *scope_of_pid(pid_t pid)
{
    struct scope *scope = empty_scope(SCOPE_PIDS);
    g_array_append_val(scope->pids, pid);
    return scope;
}

struct scope *scope_of_waiting_command(pid_t pid)
{
    struct scope *scope = scope_of_pid(pid);
    scope->childless = true;
    return scope;
}

void scope_free(struct scope *scope)
{
    if (!scope)
        return;
    g_array_unref(scope->pids);
    g_array_unref(scope->own_ancestry);
    cgroup_free(scope->cgroup);
    g_free(scope->name);
    g_clear_pointer(&scope->pattern, g_regex_unref);
    g_free(scope);
}

enum scope_kind scope_kind(const struct scope *scope)
{
    return scope->kind;
}

const GArray *scope_pids(const struct scope *scope)
{
    return scope->pids;
}

bool scope_names(const struct scope *scope, pid_t pid)
{
    switch (scope->kind) {
    case SCOPE_PIDS:
        return holds(scope->pids, pid);
    case SCOPE_CGROUP: {
        g_autofree char *membership = cgroup_membership(pid);
        return cgroup_contains(scope->cgroup, membership);
    }
    case SCOPE_CONTAINER: {
        g_autofree char *id = container_id_of(pid);
        return id && g_str_has_prefix(id, scope->name);
    }
    case SCOPE_POD: {
        g_autoptr(Pod) pod = pod_of(pid);
        return pod && pod_is_called(pod, scope->name);
    }
    case SCOPE_MATCH: {
        g_autofree char *title = holds(scope->own_ancestry, pid) ? NULL : procfs_title(pid);
        return title && g_regex_match(scope->pattern, title, 0, NULL);
    }
    case SCOPE_HOST:
        break;
    }
    return true;
}

bool scope_includes(const struct scope *scope, pid_t pid)
{
    for (guint generation = 0; pid > 0 && generation < MAX_GENERATIONS; generation++, pid = parent_of(pid))
        if (scope_names(scope, pid))
            return true;
    return false;
}

/* Parents mostly have lower pids, and so have been judged already. */
static bool includes_parent(const struct scope *scope, pid_t parent, GHashTable *verdicts)
{
    gpointer verdict;
    if (!g_hash_table_lookup_extended(verdicts, GINT_TO_POINTER(parent), NULL, &verdict)) {
        verdict = GINT_TO_POINTER(scope_includes(scope, parent));
        g_hash_table_insert(verdicts, GINT_TO_POINTER(parent), verdict);
    }
    return verdict != NULL;
}

GArray *scope_members(const struct scope *scope)
{
    GArray *members = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GHashTable) verdicts = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) pids = scope->childless ? g_array_ref(scope->pids) : procfs_pids();
    for (guint index = 0; index < pids->len; index++) {
        pid_t pid = g_array_index(pids, pid_t, index);
        struct process_status status;
        if (pid == getpid() || !procfs_status(pid, &status) || status.kernel_thread)
            continue;
        bool included = includes_parent(scope, status.parent, verdicts) || scope_names(scope, pid);
        g_hash_table_insert(verdicts, GINT_TO_POINTER(pid), GINT_TO_POINTER(included));
        if (included)
            g_array_append_val(members, pid);
    }
    return members;
}
