#include "util/os/paths.h"

#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

enum {
    MAX_LINKS = 40, /* as in the kernel */
};

/* A link that another user owns or can move. Root follows it only into a folder of that user. */
struct link_check {
    char *path;
    uid_t keeper;
    size_t rest_length; /* of what comes after it: when only that is left, its target has been resolved */
};

struct resolution {
    GString *path; /* so far */
    GString *rest;
    uint32_t links;
    uint32_t check_count;
    struct link_check checks[MAX_LINKS];
};

static bool is_other_user(uid_t uid)
{
    return uid != 0 && uid != geteuid();
}

bool file_may_be_planted(const struct stat *file, const struct stat *folder)
{
    return is_other_user(file->st_uid) && (folder->st_mode & S_IWOTH);
}

bool folder_is_in_proc(int folder)
{
    struct statfs filesystem;
    return fstatfs(folder, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

/* Of the nearest folder that exists. A process's folder in /proc does not count as its user's. */
static uid_t folder_owner(const char *path)
{
    g_autofree char *above = g_strdup(path);
    g_auto(descriptor) folder = folder_open_resolved(above, 0);
    while (folder < 0 && strcmp(above, ".") != 0 && strcmp(above, "/") != 0) {
        g_autofree char *below = above;
        above = g_path_get_dirname(below);
        folder = folder_open_resolved(above, 0);
    }
    struct stat status;
    return fstat(folder, &status) == 0 && !folder_is_in_proc(folder) ? status.st_uid : 0;
}

/* ".." is taken out, since its meaning changes when a folder is moved. */
static char *path_step(const char *folder, const char *name)
{
    bool is_current = strcmp(folder, ".") == 0;
    if (strcmp(name, "..") != 0)
        return is_current ? g_strdup(name) : g_build_filename(folder, name, NULL);
    g_autofree char *current = is_current ? realpath(".", NULL) : NULL;
    return g_path_get_dirname(current ? current : folder);
}

static bool refuse_link(const char *path, uid_t keeper, GError **error)
{
    return fail(error, "the user with uid %u may have planted the link %s; remove it, or give the real path", keeper,
                path);
}

static bool follow_link(struct resolution *resolution, const char *path, const struct stat *link, int folder,
                        GError **error)
{
    struct stat parent;
    errno = ELOOP;
    g_autofree char *target =
        ++resolution->links <= MAX_LINKS && fstat(folder, &parent) == 0 ? g_file_read_link(path, NULL) : NULL;
    if (!target)
        return fail(error, "%s; check the link %s", g_strerror(errno), path);
    uid_t keeper = is_other_user(link->st_uid) ? link->st_uid : parent.st_uid;
    if (file_may_be_planted(link, &parent))
        return refuse_link(path, keeper, error);
    if (getuid() == 0 && is_other_user(keeper))
        resolution->checks[resolution->check_count++] =
            (struct link_check){g_strdup(path), keeper, resolution->rest->len};
    g_string_prepend(resolution->rest, target);
    if (g_path_is_absolute(target))
        g_string_assign(resolution->path, "/");
    return true;
}

static bool take_next_name(struct resolution *resolution, GError **error)
{
    GString *rest = resolution->rest;
    size_t slashes = strspn(rest->str, "/");
    size_t length = strcspn(rest->str + slashes, "/");
    g_autofree char *name = g_strndup(rest->str + slashes, length);
    g_string_erase(rest, 0, (gssize)(slashes + length));
    if (length == 0 || strcmp(name, ".") == 0)
        return true;

    g_autofree char *path = path_step(resolution->path->str, name);
    struct stat link;
    if (lstat(path, &link) == 0 && S_ISLNK(link.st_mode)) {
        g_auto(descriptor) folder = folder_open_resolved(resolution->path->str, 0);
        if (!folder_is_in_proc(folder))
            return follow_link(resolution, path, &link, folder, error);
        /* It stays in the path, and its process can point it elsewhere at any time. */
        if (resolution->check_count > 0)
            return refuse_link(resolution->checks[0].path, resolution->checks[0].keeper, error);
        if (getuid() == 0 && is_other_user(link.st_uid))
            return refuse_link(path, link.st_uid, error);
    }
    g_string_assign(resolution->path, path);
    return true;
}

char *path_resolve(const char *name, GError **error)
{
    g_autoptr(GString) path = g_string_new(g_path_is_absolute(name) ? "/" : ".");
    g_autoptr(GString) rest = g_string_new(name);
    struct resolution resolution = {.path = path, .rest = rest};
    bool safe = true;
    while ((safe && rest->len > 0) || resolution.check_count > 0) {
        if (safe &&
            (!resolution.check_count || resolution.checks[resolution.check_count - 1].rest_length < rest->len)) {
            safe = take_next_name(&resolution, error);
            continue;
        }
        const struct link_check *check = &resolution.checks[--resolution.check_count];
        safe = safe && (folder_owner(path->str) == check->keeper || refuse_link(check->path, check->keeper, error));
        g_free(check->path);
    }
    return safe ? g_strdup(path->str) : NULL;
}

static int open_subfolder(int parent, const char *name, mode_t new_mode)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int folder = openat(parent, name, flags);
    if (folder < 0 && errno == ENOENT && new_mode && (mkdirat(parent, name, new_mode) == 0 || errno == EEXIST))
        return openat(parent, name, flags);
    if (folder < 0 && errno == ENOTDIR && folder_is_in_proc(parent))
        return openat(parent, name, flags & ~O_NOFOLLOW);
    return folder;
}

int folder_open_resolved(const char *path, mode_t new_mode)
{
    int folder = open_subfolder(AT_FDCWD, g_path_is_absolute(path) ? "/" : ".", 0);
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    for (char **part = parts; folder >= 0 && *part; part++) {
        if (!**part)
            continue;
        g_auto(descriptor) parent = folder;
        folder = open_subfolder(parent, *part, new_mode);
    }
    return folder;
}
