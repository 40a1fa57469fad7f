#include "export/output.h"

#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    MAX_LINKS = 40,
    PERMISSION_BITS = 0777,
};

struct output {
    char *name;
    char *path; /* absolute, for a file that is replaced whole; NULL for a stream */
    int stream;
    const struct account *owner;
};

/* Writes a new file after the pattern, which it completes, and leaves nothing behind if it fails. */
static bool write_new_file(char *pattern, const struct output *output, const void *bytes, size_t length)
{
    const struct account *owner = output->owner;
    /* A file that was kept from others stays so when it is replaced. */
    struct stat old;
    mode_t mode = output->path && stat(output->path, &old) == 0 ? old.st_mode & PERMISSION_BITS : DEFFILEMODE;
    g_auto(descriptor) fd = g_mkstemp_full(pattern, O_WRONLY | O_CLOEXEC, (gint)mode);
    if (fd < 0)
        return false;
    /* Some filesystems have no owners, and the profile matters more. */
    if (owner && fchown(fd, owner->uid, owner->gid) != 0)
        errno = 0;
    if (file_write_all(fd, bytes, length) && (fsync(fd) == 0 || errno == EINVAL))
        return true;
    int cause = errno;
    unlink(pattern);
    errno = cause;
    return false;
}

/* With `keep`, replaces the file; without, only finds out whether that could be done. */
static bool write_beside(const struct output *output, const void *bytes, size_t length, bool keep)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    g_autofree char *temporary = g_build_filename(folder, ".rbprof-XXXXXX", NULL);
    if (!write_new_file(temporary, output, bytes, length))
        return false;
    if (keep && rename(temporary, output->path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return !keep;
}

/* For a file that is a mount point, as a container's single-file volume is, and so cannot be renamed over. */
static bool write_in_place(const struct output *output, const void *bytes, size_t length)
{
    g_auto(descriptor) fd = open(output->path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, bytes, length);
}

/* Where a name leads, even if nothing is there yet. */
static char *follow_links(const char *name)
{
    char *path = g_strdup(name);
    char *target;
    for (int links = 0; links < MAX_LINKS && (target = g_file_read_link(path, NULL)); links++) {
        g_autofree char *folder = g_path_get_dirname(path);
        g_free(path);
        path = g_build_filename(g_path_is_absolute(target) ? "/" : folder, target, NULL);
        g_free(target);
    }
    return path;
}

/* A device, a pipe or a descriptor's link cannot be replaced, and must not be. */
static bool is_stream(const char *path, const struct stat *status)
{
    return !S_ISREG(status->st_mode) || g_str_has_prefix(path, "/dev/fd/") || g_str_has_prefix(path, "/dev/std") ||
           g_str_has_prefix(path, "/proc/");
}

/* With one byte, since a full disk still takes an empty file. A limit on file size must be an error, not a signal. */
static bool try_writing(const struct output *output)
{
    struct sigaction before;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    bool writable = write_beside(output, "", 1, false);
    sigaction(SIGXFSZ, &before, NULL);
    return writable;
}

static bool prepare(struct output *output)
{
    struct stat status;
    /* stat follows a link only where the kernel's protection against planted ones allows. */
    bool exists = stat(output->name, &status) == 0;
    if (!exists && (errno != ENOENT || !output->name[0] || g_str_has_suffix(output->name, "/")))
        return false;
    if (exists && is_stream(output->name, &status)) {
        output->stream = open(output->name, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
        return output->stream >= 0;
    }

    g_autofree char *target = follow_links(output->name);
    g_autofree char *folder = g_path_get_dirname(target);
    g_autofree char *base = g_path_get_basename(target);
    g_autofree char *resolved = realpath(folder, NULL);
    if (!resolved)
        return false;
    output->path = g_build_filename(resolved, base, NULL);
    return try_writing(output);
}

static bool prepare_stdout(struct output *output)
{
    output->stream = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (output->stream >= 0 && (fcntl(output->stream, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return false;
    }
    return output->stream >= 0;
}

struct output *output_open(const char *path, const struct account *owner, GError **error)
{
    g_autoptr(Output) output = g_new(struct output, 1);
    *output = (struct output){.name = g_strdup(path), .stream = -1, .owner = owner};
    if (!(output_is_stdout(output) ? prepare_stdout(output) : prepare(output))) {
        fail(error, "cannot write %s: %s; name a file in a folder that exists and can be written", output_name(output),
             g_strerror(errno));
        return NULL;
    }
    return g_steal_pointer(&output);
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream >= 0)
        close(output->stream);
    g_free(output->name);
    g_free(output->path);
    g_free(output);
}

const char *output_name(const struct output *output)
{
    return output_is_stdout(output) ? "standard output" : output->name;
}

bool output_is_stdout(const struct output *output)
{
    static const char *const NAMES[] = {"-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", NULL};
    return g_strv_contains(NAMES, output->name);
}

bool output_is_same(const struct output *one, const struct output *other)
{
    return one->path ? g_strcmp0(one->path, other->path) == 0 : output_is_stdout(one) && output_is_stdout(other);
}

bool output_write(struct output *output, const void *bytes, size_t length, GError **error)
{
    bool written =
        output->path ? write_beside(output, bytes, length, true) : file_write_all(output->stream, bytes, length);
    if (!written && output->path && errno == EBUSY)
        written = write_in_place(output, bytes, length);
    return written || fail_errno(error, "cannot write %s", output_name(output));
}

char *output_rescue(const struct account *owner, const void *bytes, size_t length)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "rbprof-XXXXXX.pb.gz", NULL);
    return write_new_file(path, &(struct output){.owner = owner}, bytes, length) ? g_steal_pointer(&path) : NULL;
}
