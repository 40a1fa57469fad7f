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
    MAX_FIGURES_BYTES = 16 * 1024,
    MAX_MOUNTINFO_BYTES = 64 * 1024 * 1024,
};

/* A line of membership is "NUMBER:CONTROLLER,CONTROLLER:NAME", with no controllers in version 2. After INNERMOST, a
 * pattern is tried at the start of each folder of each line's name, from the last folder of the first line. */
#define INNERMOST "^.*/"
#define IN_FOLDER "[^/\\n]"

/* Runtimes name a group "ID", "docker-ID.scope", "cri-containerd-ID.scope", "x.slice:cri-containerd:ID" and so on. */
static const char CONTAINER_ID[] =
    INNERMOST "(?!" IN_FOLDER "*conmon)"            /* a container's monitor runs beside it, under its id */
              "(?|([0-9a-f]{32}-\\d" IN_FOLDER "*)" /* Amazon ECS on Fargate: a task's id and a number */
              "|" IN_FOLDER "*?(?<![0-9a-f])([0-9a-f]{64})(?![0-9a-f]))";

/* "podUID", or under systemd "kubepods-burstable-podUID.slice" with underscores for the dashes. A static pod's uid has
 * 32 digits. */
static const char POD_UID[] = INNERMOST IN_FOLDER "*?pod([0-9a-f_-]{36}|[0-9a-f_-]{32})(?![0-9a-f_-])";

/* "user@1000.service" is a user's whole session, and the services of container runtimes hold others' processes. */
static const char SERVICE[] = INNERMOST "(?!(?:user|docker|containerd|sshd?|crond?)(?:@|\\.service(?:/|$)))"
                                        "([^/@\\n]+)(?:@" IN_FOLDER "*)?\\.service(?:/|$)";

/* In mountinfo: a mount's root, its mount point, the kind of file system and its options. */
static const char CGROUP_MOUNT[] = "^(?:\\S+ ){3}(\\S+) (\\S+) .*? - (cgroup2?) \\S* (\\S+)$";

/* A group in one hierarchy. Under version 1, a name may stand in several. */
struct cgroup {
    GRegex *line; /* finds the name in this hierarchy's line of a membership */
    char *name;
    char *origin; /* the group that our cgroup namespace calls "/" */
    char *folder;
    struct cgroup *next;
};

char *cgroup_membership(pid_t pid)
{
    GString *text = procfs_read(pid, "cgroup", MAX_MEMBERSHIP_BYTES);
    return text ? g_string_free(text, FALSE) : NULL;
}

static GRegex *compile(const char *pattern)
{
    return g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_NEWLINE_LF, 0, NULL);
}

static char *first_capture(const GRegex *regex, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    return text && g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* Compiles the pattern at its first use. */
static char *find(GRegex **regex, const char *pattern, const char *membership)
{
    if (g_once_init_enter(regex))
        g_once_init_leave(regex, compile(pattern));
    return first_capture(*regex, membership);
}

char *cgroup_container_id(const char *membership)
{
    static GRegex *regex;
    g_autofree char *id = find(&regex, CONTAINER_ID, membership);
    return id && g_str_is_ascii(id) ? g_steal_pointer(&id) : NULL;
}

char *cgroup_pod_uid(const char *membership)
{
    static GRegex *regex;
    char *uid = find(&regex, POD_UID, membership);
    return uid ? g_strdelimit(uid, "_", '-') : NULL;
}

char *cgroup_service(const char *membership)
{
    static GRegex *regex;
    return find(&regex, SERVICE, membership);
}

char *container_id_of(pid_t pid)
{
    g_autofree char *membership = cgroup_membership(pid);
    return cgroup_container_id(membership);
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

/* A line's first controller is among its hierarchy's mount options, which are "" here for version 2. */
static GRegex *line_of_hierarchy(const char *options)
{
    g_autofree char *controllers = g_strdelimit(g_regex_escape_string(options, -1), ",", '|');
    g_autofree char *pattern = g_strdup_printf("^\\d+:(?:%s)(?:,[^:]*)?:(.*)", controllers);
    return compile(pattern);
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
static char *find_origin(const GRegex *line, const char *point, const char *root)
{
    g_autofree char *membership = cgroup_membership(getpid());
    g_autofree char *own = first_capture(line, membership);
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

/* The group that `path` names in this mount, or NULL. `folder` is its real path, if it is a group's folder. */
static struct cgroup *group_in_mount(const GMatchInfo *mount, const char *path, const char *folder)
{
    g_auto(GStrv) fields = g_match_info_fetch_all(mount);
    g_autofree char *root = g_strcompress(fields[1]);
    g_autofree char *point = g_strcompress(fields[2]);
    g_autoptr(GRegex) line = line_of_hierarchy(g_str_equal(fields[3], "cgroup2") ? "" : fields[4]);
    bool above_us = path_below(root, "/..") != NULL;
    const char *top = above_us ? "/" : root;
    g_autofree char *origin = above_us ? find_origin(line, point, root) : g_strdup("/");
    if (!origin)
        return NULL;

    g_autofree char *name = resolve(origin, path);
    const char *within = folder ? path_below(folder, point) : name ? path_below(name, top) : NULL;
    g_autofree char *place = within ? g_build_filename(point, within, NULL) : NULL;
    if (!place || !is_group(place))
        return NULL;
    struct cgroup group = {g_steal_pointer(&line), resolve(top, within), g_steal_pointer(&origin), g_strdup(place),
                           NULL};
    return g_memdup2(&group, sizeof(group));
}

struct cgroup *cgroup_new(const char *path, GError **error)
{
    g_autofree char *folder = is_group(path) ? realpath(path, NULL) : NULL;
    g_autoptr(GString) mounts = procfs_read(getpid(), "mountinfo", MAX_MOUNTINFO_BYTES);
    g_autoptr(GRegex) regex = compile(CGROUP_MOUNT);
    g_autoptr(GMatchInfo) mount = NULL;
    struct cgroup *first = NULL;
    struct cgroup **end = &first;
    for (g_regex_match(regex, mounts ? mounts->str : "", 0, &mount); g_match_info_matches(mount);
         g_match_info_next(mount, NULL))
        if ((*end = group_in_mount(mount, path, folder)))
            end = &(*end)->next;
    if (!first)
        fail(error, "there is no cgroup %s; give a folder under /sys/fs/cgroup, or a name from /proc/PID/cgroup", path);
    return first;
}

void cgroup_free(struct cgroup *cgroup)
{
    for (struct cgroup *next; cgroup; cgroup = next) {
        next = cgroup->next;
        g_regex_unref(cgroup->line);
        g_free(cgroup->name);
        g_free(cgroup->origin);
        g_free(cgroup->folder);
        g_free(cgroup);
    }
}

bool cgroup_contains(const struct cgroup *cgroup, const char *membership)
{
    for (; cgroup; cgroup = cgroup->next) {
        g_autofree char *relative = first_capture(cgroup->line, membership);
        g_autofree char *name = relative ? resolve(cgroup->origin, relative) : NULL;
        if (name && path_below(name, cgroup->name))
            return true;
    }
    return false;
}

struct cgroup *cgroup_of_memory(const char *membership)
{
    g_autoptr(GRegex) first_version = line_of_hierarchy("memory");
    g_autoptr(GRegex) second_version = line_of_hierarchy("");
    g_autofree char *name = first_capture(first_version, membership);
    name = name ? name : first_capture(second_version, membership);
    return name ? cgroup_new(name, NULL) : NULL;
}

/* The number after `key` in a group's file; 0 if there is none, as for the limit "max". */
static double figure_in(const char *folder, const char *name, const char *key)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_auto(descriptor) fd = file_open_regular(path);
    g_autoptr(GString) text = fd < 0 ? NULL : file_read(fd, MAX_FIGURES_BYTES);
    const char *place = text ? strstr(text->str, key) : NULL;
    return place ? (double)g_ascii_strtoull(place + strlen(key), NULL, 10) : 0;
}

static double memory_share_in(const char *folder)
{
    static const struct {
        const char *limit;
        const char *usage;
        const char *spare;
    } VERSIONS[] = {{"memory.max", "memory.current", "\ninactive_file "},
                    {"memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "}};
    for (size_t index = 0; index < G_N_ELEMENTS(VERSIONS); index++) {
        double limit = figure_in(folder, VERSIONS[index].limit, "");
        if (limit > 0)
            return (figure_in(folder, VERSIONS[index].usage, "") -
                    figure_in(folder, "memory.stat", VERSIONS[index].spare)) /
                   limit;
    }
    return 0;
}

double cgroup_memory_share(const struct cgroup *cgroup)
{
    double most = 0;
    for (; cgroup; cgroup = cgroup->next) {
        g_autofree char *folder = g_strdup(cgroup->folder);
        for (char *end; is_group(folder) && (end = strrchr(folder, '/')); *end = '\0') {
            double share = memory_share_in(folder);
            most = MAX(most, share);
        }
    }
    return most;
}
