#include "util/paths.h"

#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

enum {
    MAX_LINKS = 40, /* as in the kernel */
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

/* Of the nearest folder that exists. A user's folder in /proc holds links to files that are not that user's. */
static uid_t folder_owner(const char *path)
{
    g_auto(descriptor) folder = folder_open_resolved(path, 0);
    struct stat status;
    if (fstat(folder, &status) == 0)
        return folder_is_in_proc(folder) ? 0 : status.st_uid;
    g_autofree char *parent = g_path_get_dirname(path);
    return strcmp(parent, path) == 0 ? 0 : folder_owner(parent);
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

static char *resolve_from(const char *start, const char *name, bool ends_path, uint32_t *links, GError **error);

static char *resolve_entry(const char *folder, const char *name, bool ends_path, uint32_t *links, GError **error)
{
    g_autofree char *path = path_step(folder, name);
    struct stat link;
    if (lstat(path, &link) != 0 || !S_ISLNK(link.st_mode))
        return g_steal_pointer(&path);
    g_auto(descriptor) above = folder_open_resolved(folder, 0);
    if (ends_path && folder_is_in_proc(above))
        return g_steal_pointer(&path);

    struct stat parent;
    errno = ELOOP;
    g_autofree char *target = ++*links <= MAX_LINKS && fstat(above, &parent) == 0 ? g_file_read_link(path, NULL) : NULL;
    if (!target) {
        fail(error, "%s; check the link %s", g_strerror(errno), path);
        return NULL;
    }
    g_autofree char *resolved = resolve_from(folder, target, ends_path, links, error);
    if (!resolved)
        return NULL;
    uid_t keeper = is_other_user(link.st_uid) ? link.st_uid : parent.st_uid;
    if (!file_may_be_planted(&link, &parent) &&
        (getuid() != 0 || !is_other_user(keeper) || folder_owner(resolved) == keeper))
        return g_steal_pointer(&resolved);
    fail(error, "the user with uid %u may have planted the link %s; remove it, or give the real path", keeper, path);
    return NULL;
}

static char *resolve_from(const char *start, const char *name, bool ends_path, uint32_t *links, GError **error)
{
    char *path = g_strdup(g_path_is_absolute(name) ? "/" : start);
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    for (char **part = parts; path && *part; part++) {
        if (!**part || strcmp(*part, ".") == 0)
            continue;
        g_autofree char *folder = path;
        path = resolve_entry(folder, *part, ends_path && !part[1], links, error);
    }
    return path;
}

char *path_resolve(const char *name, GError **error)
{
    uint32_t links = 0;
    return resolve_from(".", name, true, &links, error);
}

static int open_subfolder(int parent, const char *name, mode_t new_mode)
{
    int folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && new_mode && (mkdirat(parent, name, new_mode) == 0 || errno == EEXIST))
        return open_subfolder(parent, name, 0);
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
