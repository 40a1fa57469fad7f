#include "sandbox/root.h"

#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int resolve_in(int root, const char *path, unsigned int resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | resolve};
    return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int path_handle_in_root(const char *folder, const char *path, unsigned int resolve)
{
    g_auto(descriptor) root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return resolve_in(root, path, resolve);
}

/* setfsuid acts on this thread alone, and has the folders on the way searched as the user. It does nothing without
 * CAP_SETUID, so the file's own mode is checked too. */
static int open_as(const char *folder, const char *path, uid_t user)
{
    g_auto(descriptor) root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uid_t own = (uid_t)setfsuid(user);
    g_auto(descriptor) handle = resolve_in(root, path, 0);
    setfsuid(own);

    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0)
        return -1;
    if (user == 0 || (status.st_mode & (status.st_uid == user ? S_IRUSR : S_IROTH)))
        return file_reopen_regular(handle);
    errno = EACCES;
    return -1;
}

static int open_in_target_root(const struct target_root *root, const char *path)
{
    int fd = open_as(root->folder, path, root->user);
    g_autofree char *canonical = g_canonicalize_filename(path, "/");
    return fd < 0 && g_str_has_prefix(canonical, DEBUG_FOLDER "/") ? open_as("/", canonical, root->user) : fd;
}

struct target_root target_root_at(const char *folder, uid_t user)
{
    struct target_root root = {open_in_target_root, .user = user};
    g_strlcpy(root.folder, folder, sizeof(root.folder));
    return root;
}

struct target_root target_root_of(pid_t pid, uid_t user)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/root", pid);
    return target_root_at(folder, user);
}
