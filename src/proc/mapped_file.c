#include "proc/mapped_file.h"

#include "proc/procfs.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    MAX_OWN_MAPS_BYTES = 16 * 1024 * 1024
};

bool file_identity_of(int fd, struct file_identity *identity)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    *identity = (struct file_identity){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                       (uint64_t)status.st_mtim.tv_sec * SECOND_NS + (uint64_t)status.st_mtim.tv_nsec};
    return S_ISREG(status.st_mode);
}

static bool stat_in_proc(pid_t pid, const char *name, struct stat *status)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    return stat(path, status) == 0;
}

bool process_owner_of(pid_t pid, struct process_owner *owner)
{
    struct stat root;
    uid_t user = procfs_user(pid);
    if (!stat_in_proc(pid, "root", &root))
        return false;
    *owner = (struct process_owner){user, root.st_dev, root.st_ino};
    return true;
}

/* On btrfs and overlayfs, a list of mappings gives a file another device than stat does. So the file is mapped here,
 * with no access, to see how it is listed. */
static bool is_listed_alike(int handle, const struct mapping *mapping)
{
    g_auto(descriptor) fd = file_reopen_regular(handle);
    void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (address == MAP_FAILED)
        return false;
    g_autoptr(GString) own = procfs_read(getpid(), "maps", MAX_OWN_MAPS_BYTES);
    munmap(address, 1);

    g_autofree char *start = g_strdup_printf("\n%08" PRIxPTR "-", (uintptr_t)address);
    const char *line = own ? strstr(own->str, start) : NULL;
    struct mapping listed;
    return line && mapping_parse(line + 1, &listed) && listed.device == mapping->device &&
           listed.inode == mapping->inode;
}

/* Takes the handle, and gives it back or -1. */
static int keep_if_mapped(int handle, const struct mapping *mapping, struct file_identity *identity)
{
    if (file_identity_of(handle, identity) && identity->inode == mapping->inode &&
        (identity->device == mapping->device || is_listed_alike(handle, mapping)))
        return handle;
    if (handle >= 0)
        close(handle);
    return -1;
}

static bool shares_our_mounts(pid_t pid)
{
    struct stat theirs;
    struct stat ours;
    return stat_in_proc(pid, "ns/mnt", &theirs) && stat_in_proc(getpid(), "ns/mnt", &ours) &&
           theirs.st_ino == ours.st_ino;
}

/* After a chroot, a mapping's path still starts with that of the process's root. */
static const char *path_within(const char *root, const char *path)
{
    g_autofree char *prefix = g_file_read_link(root, NULL);
    return prefix && g_str_has_prefix(path, prefix) && path[strlen(prefix)] == '/' ? path + strlen(prefix) : path;
}

int mapping_open(const struct mapping *mapping, pid_t pid, struct file_identity *identity)
{
    /* This is the mapped file itself, but takes CAP_SYS_ADMIN. */
    g_autofree char *link =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    int handle = open(link, O_PATH | O_CLOEXEC);
    if (file_identity_of(handle, identity))
        return handle;
    if (handle >= 0)
        close(handle);

    /* The kernel lists a real path, so a link in it has been put there since. */
    g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    handle = keep_if_mapped(path_handle_in_root(root, path_within(root, mapping->path), RESOLVE_NO_SYMLINKS), mapping,
                            identity);
    if (handle < 0)
        handle = keep_if_mapped(open(program, O_PATH | O_CLOEXEC), mapping, identity);
    /* What it mapped before a chroot. */
    if (handle < 0 && shares_our_mounts(pid))
        handle = keep_if_mapped(path_handle_in_root("/", mapping->path, RESOLVE_NO_SYMLINKS), mapping, identity);
    return handle;
}
