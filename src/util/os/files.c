#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum {
    RESERVED_DESCRIPTORS = 32,
    MAX_BLOCK_BYTES = 64 * 1024, /* a network file system gives the size of its transfers instead */
};

int file_reopen(int handle, int flags)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    return open(link, flags | O_CLOEXEC);
}

int file_reopen_regular(int handle)
{
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    return file_reopen(handle, O_RDONLY | O_NONBLOCK);
}

int file_open_regular(const char *path)
{
    g_auto(descriptor) handle = open(path, O_PATH | O_CLOEXEC);
    return file_reopen_regular(handle);
}

bool file_is_same(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

GString *file_read(int fd, size_t limit)
{
    g_autoptr(GString) content = g_string_new(NULL);
    char block[16384];

    while (content->len < limit) {
        ssize_t count = read(fd, block, MIN(sizeof(block), limit - content->len));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return NULL;
        if (count > 0)
            g_string_append_len(content, block, count);
    }
    return g_steal_pointer(&content);
}

GString *file_read_named(const char *path, size_t limit, GError **error)
{
    g_auto(descriptor) fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool too_large = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > limit;
    g_autoptr(GString) content = fd < 0 ? NULL : file_read(fd, too_large ? 0 : limit + 1);
    if (!content) {
        fail_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (too_large || content->len > limit) {
        fail(error, "%s is over the limit of %zu KiB; check that it is the right file", path, limit / 1024);
        return NULL;
    }
    return g_steal_pointer(&content);
}

bool file_write_all(int fd, const void *bytes, size_t length)
{
    const char *rest = bytes;
    while (length > 0) {
        ssize_t count = write(fd, rest, length);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        rest += count;
        length -= (size_t)count;
    }
    return true;
}

bool file_replace_at(int folder, const char *name, const char *temporary, mode_t mode, const void *bytes, size_t length)
{
    unlinkat(folder, temporary, 0);
    int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    bool written = file_write_all(fd, bytes, length);
    if (close(fd) == 0 && written && renameat(folder, temporary, folder, name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, temporary, 0);
    errno = cause;
    return false;
}

/* The kernel gives out the lowest free number, so the highest ones are the reserve. */
bool descriptors_can_be_kept(unsigned int wanted)
{
    struct rlimit limit;
    int lowest = open("/", O_PATH | O_CLOEXEC);
    if (lowest < 0)
        return false;
    close(lowest);
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)lowest + wanted + RESERVED_DESCRIPTORS <= limit.rlim_cur)
        return true;
    errno = EMFILE;
    return false;
}

uint64_t disk_space_for(int folder, uint64_t length)
{
    struct statfs filesystem;
    bool known = fstatfs(folder, &filesystem) == 0 && filesystem.f_frsize > 0;
    uint64_t block = known ? MIN((uint64_t)filesystem.f_frsize, MAX_BLOCK_BYTES) : 1;
    return (length + block - 1) / block * block;
}

bool disk_is_full(int error_number)
{
    return error_number == ENOSPC || error_number == EDQUOT;
}

DIR *folder_list_at(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !listing)
        close(fd);
    return listing;
}
