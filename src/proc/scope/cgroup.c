#include "proc/scope/cgroup.h"

#include "proc/procfs.h"
#include "util/os/files.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_MEMBERSHIP_BYTES = 64 * 1024,
    MAX_MEMBERS_BYTES = 4 * 1024 * 1024,
    MAX_MOUNTINFO_BYTES = 64 * 1024 * 1024,
    CONTAINER_ID_DIGITS = 64,
    TASK_ID_DIGITS = 32, /* Amazon ECS on Fargate: a task's id, a dash and a number */
    UID_LENGTH = 36,
    STATIC_POD_UID_LENGTH = 32,
    MOUNT_ROOT = 3, /* fields of a line of mountinfo */
    MOUNT_POINT = 4,
};

#define HEX_DIGITS "0123456789abcdef"

/* A group in one hierarchy. */
struct group {
    GStrv controllers; /* its mount's options; NULL in version 2 */
    char *name;
    char *origin; /* the group that our cgroup namespace calls "/" */
};

struct cgroup {
    GArray *groups; /* under version 1, a name may stand in several hierarchies */
};

char *cgroup_membership(pid_t pid)
{
    GString *text = procfs_read(pid, "cgroup", MAX_MEMBERSHIP_BYTES);
    return text ? g_string_free(text, FALSE) : NULL;
}

/* Runtimes name a group "ID", "docker-ID.scope", "cri-containerd-ID.scope", "x.slice:cri-containerd:ID" and so on. */
static char *container_id_in(const char *segment)
{
    /* A container's monitor runs beside it, under its id. */
    if (strstr(segment, "conmon"))
        return NULL;
    for (const char *at = segment; *at; at++) {
        size_t digits = strspn(at, HEX_DIGITS);
        if (digits == CONTAINER_ID_DIGITS)
            return g_strndup(at, digits);
        if (at == segment && digits == TASK_ID_DIGITS && at[digits] == '-' && g_ascii_isdigit(at[digits + 1]))
            return g_strdup(segment);
        at += digits > 0 ? digits - 1 : 0;
    }
    return NULL;
}

/* "podUID", or under systemd "kubepods-burstable-podUID.slice" with underscores for the dashes. */
static char *pod_uid_in(const char *segment)
{
    for (const char *at = segment; (at = strstr(at, "pod")); at++) {
        const char *uid = at + strlen("pod");
        size_t length = strspn(uid, HEX_DIGITS "-_");
        if (length == UID_LENGTH || length == STATIC_POD_UID_LENGTH)
            return g_strdelimit(g_strndup(uid, length), "_", '-');
    }
    return NULL;
}

/* "user@1000.service" is a user's whole session, and the services of container runtimes hold others' processes. */
static char *service_in(const char *segment)
{
    static const char *const HOSTS[] = {"user", "docker", "containerd", "ssh", "sshd", "cron", "crond", NULL};
    if (!g_str_has_suffix(segment, ".service"))
        return NULL;
    g_autofree char *name = g_strndup(segment, MIN(strcspn(segment, "@"), strlen(segment) - strlen(".service")));
    return name[0] && !g_strv_contains(HOSTS, name) ? g_steal_pointer(&name) : NULL;
}

/* The innermost match, in the first hierarchy that has one. */
static char *find_in_segments(const char *membership, char *(*find)(const char *segment))
{
    g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) segments = g_strsplit(*line, "/", -1);
        for (guint index = g_strv_length(segments); index-- > 1;) {
            char *found = find(segments[index]);
            if (found)
                return found;
        }
    }
    return NULL;
}

char *cgroup_container_id(const char *membership)
{
    g_autofree char *id = find_in_segments(membership, container_id_in);
    return id && g_str_is_ascii(id) ? g_steal_pointer(&id) : NULL;
}

char *cgroup_pod_uid(const char *membership)
{
    return find_in_segments(membership, pod_uid_in);
}

char *cgroup_service(const char *membership)
{
    return find_in_segments(membership, service_in);
}

char *container_id_of(pid_t pid)
{
    g_autofree char *membership = cgroup_membership(pid);
    return membership ? cgroup_container_id(membership) : NULL;
}

/* What follows `folder` in `path`, if that is the folder or lies in it. */
static const char *path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]) ? path + length : NULL;
}

static bool is_group(const char *folder)
{
    g_autofree char *members = g_build_filename(folder, "cgroup.procs", NULL);
    return access(members, F_OK) == 0;
}

static void clear_group(gpointer data)
{
    struct group *group = data;
    g_strfreev(group->controllers);
    g_free(group->name);
    g_free(group->origin);
}

/* The kernel names a group from the root of the reader's cgroup namespace, climbing with ".." to those outside it.
 * Gives the name from the top that `origin` counts from, or NULL if the group is above even that. */
static char *resolve(const char *origin, const char *name)
{
    g_autofree char *base = g_strdup(origin);
    for (const char *rest; (rest = path_below(name, "/..")); name = rest) {
        char *last = strrchr(base, '/');
        if (!last || !last[1])
            return NULL;
        *last = '\0';
    }
    g_autofree char *joined = g_strconcat(base, "/", name + strspn(name, "/"), NULL);
    return g_canonicalize_filename(joined + strspn(joined, "/"), "/");
}

/* A line is "NUMBER:CONTROLLER,CONTROLLER:NAME", with no controllers in version 2. */
static char *name_in_hierarchy(const struct group *group, const char *membership)
{
    g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;
        char *first_controller = fields[1];
        *strchrnul(first_controller, ',') = '\0';
        if (group->controllers ? g_strv_contains((const char *const *)group->controllers, first_controller)
                               : !first_controller[0])
            return g_strdup(fields[2]);
    }
    return NULL;
}

static bool lists_us(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, "cgroup.procs", NULL);
    g_auto(descriptor) fd = file_open_regular(path);
    g_autoptr(GString) members = fd < 0 ? NULL : file_read(fd, MAX_MEMBERS_BYTES);
    g_autofree char *line = g_strdup_printf("\n%d\n", getpid());
    return members && strstr(g_string_prepend_c(members, '\n')->str, line);
}

/* A container that is given the host's hierarchy sees that mount's root as "/../..". This says how deep the root of
 * its namespace lies, but not where: that is the group at this depth under which the profiler itself is listed. */
static char *find_origin(const struct group *group, const char *point, const char *root)
{
    g_autofree char *membership = cgroup_membership(getpid());
    g_autofree char *own = membership ? name_in_hierarchy(group, membership) : NULL;
    g_autoptr(GString) pattern = g_string_new(point);
    for (const char *rest; (rest = path_below(root, "/..")); root = rest)
        g_string_append(pattern, "/*");

    glob_t found;
    if (!own || root[0] || glob(pattern->str, GLOB_ONLYDIR | GLOB_NOSORT, NULL, &found) != 0)
        return NULL;
    char *origin = NULL;
    for (size_t index = 0; index < found.gl_pathc && !origin; index++)
        if (lists_us(found.gl_pathv[index], own))
            origin = g_strdup(path_below(found.gl_pathv[index], point));
    globfree(&found);
    return origin;
}

/* Adds the group that `path` names in this mount, if it is one of cgroups and has it. */
static void add_from_mount(struct cgroup *cgroup, const char *line, const char *path, const char *folder)
{
    g_auto(GStrv) halves = g_strsplit(line, " - ", 2);
    if (g_strv_length(halves) < 2 || !g_str_has_prefix(halves[1], "cgroup"))
        return;
    g_auto(GStrv) fields = g_strsplit(halves[0], " ", -1);
    g_auto(GStrv) filesystem = g_strsplit(halves[1], " ", 3);
    if (g_strv_length(fields) <= MOUNT_POINT || g_strv_length(filesystem) < 3)
        return;
    g_autofree char *root = g_strcompress(fields[MOUNT_ROOT]);
    g_autofree char *point = g_strcompress(fields[MOUNT_POINT]);

    struct group group = {
        .controllers = strcmp(filesystem[0], "cgroup2") == 0 ? NULL : g_strsplit(filesystem[2], ",", -1),
    };
    bool above_us = path_below(root, "/..") != NULL;
    const char *top = above_us ? "/" : root;
    group.origin = above_us ? find_origin(&group, point, root) : g_strdup("/");

    g_autofree char *name = group.origin ? resolve(group.origin, path) : NULL;
    const char *within = NULL;
    if (group.origin && (folder || name))
        within = folder ? path_below(folder, point) : path_below(name, top);
    g_autofree char *place = within ? g_build_filename(point, within, NULL) : NULL;
    if (!place || !is_group(place)) {
        clear_group(&group);
        return;
    }
    group.name = resolve(top, within);
    g_array_append_val(cgroup->groups, group);
}

struct cgroup *cgroup_new(const char *path, GError **error)
{
    struct cgroup *cgroup = g_new(struct cgroup, 1);
    cgroup->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_array_set_clear_func(cgroup->groups, clear_group);

    g_autofree char *folder = is_group(path) ? realpath(path, NULL) : NULL;
    g_autoptr(GString) mounts = procfs_read(getpid(), "mountinfo", MAX_MOUNTINFO_BYTES);
    g_auto(GStrv) lines = g_strsplit(mounts ? mounts->str : "", "\n", -1);
    for (char **line = lines; *line; line++)
        add_from_mount(cgroup, *line, path, folder);

    if (cgroup->groups->len == 0) {
        fail(error, "there is no cgroup %s; give a folder under /sys/fs/cgroup, or a name from /proc/PID/cgroup", path);
        g_clear_pointer(&cgroup, cgroup_free);
    }
    return cgroup;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    g_array_unref(cgroup->groups);
    g_free(cgroup);
}

bool cgroup_contains(const struct cgroup *cgroup, const char *membership)
{
    for (guint index = 0; index < cgroup->groups->len; index++) {
        const struct group *group = &g_array_index(cgroup->groups, struct group, index);
        g_autofree char *relative = name_in_hierarchy(group, membership);
        g_autofree char *name = relative ? resolve(group->origin, relative) : NULL;
        if (name && path_below(name, group->name))
            return true;
    }
    return false;
}
