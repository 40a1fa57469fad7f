#include "export/files/output.h"

#include "util/os/files.h"
#include "util/os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
    PERMISSION_BITS = 0777,
    PRIVATE_MODE = 0600,
};

struct output {
    char *name;
    char *folder; /* resolved */
    char *file;   /* in that folder; it is replaced whole, unless there is a stream */
    int stream;
    const struct credentials *owner;
};

static char *random_name(const char *prefix, const char *suffix)
{
    return g_strdup_printf("%s%08x%08x%s", prefix, g_random_int(), g_random_int(), suffix);
}

static void discard(int folder, const char *name)
{
    int cause = errno;
    unlinkat(folder, name, 0);
    errno = cause;
}

/* It leaves nothing behind if it fails. */
static bool write_new_file(int folder, const char *name, mode_t mode, const void *bytes, size_t length)
{
    g_auto(descriptor) fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool written = fd >= 0 && file_write_all(fd, bytes, length) && (fsync(fd) == 0 || errno == EINVAL);
    if (!written && fd >= 0)
        discard(folder, name);
    return written;
}

/* For a file that is a mount point, as a container's single-file volume is, and so cannot be renamed over. */
static bool write_in_place(int folder, const char *name, const void *bytes, size_t length)
{
    g_auto(descriptor) fd = openat(folder, name, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, bytes, length);
}

/* In a sticky folder, such as /tmp, only the owner of a file or of the folder may replace the file. */
static bool may_replace(int folder, const struct stat *file)
{
    struct stat status;
    uid_t self = geteuid();
    errno = EPERM;
    return self == 0 || self == file->st_uid ||
           (fstat(folder, &status) == 0 && (self == status.st_uid || !(status.st_mode & S_ISVTX)));
}

/* With `keep`, replaces the file; without, only finds out whether that could be done. The folder is opened anew, since
 * the profiled command may have removed it and made it again. */
static bool write_beside(const struct output *output, const void *bytes, size_t length, bool keep)
{
    g_auto(descriptor) folder = folder_open_resolved(output->folder, 0);
    struct stat old;
    bool exists = folder >= 0 && fstatat(folder, output->file, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists ? !may_replace(folder, &old) : folder < 0 || errno != ENOENT)
        return false;
    /* A file that was kept from others stays so when it is replaced. */
    mode_t mode = exists && S_ISREG(old.st_mode) ? old.st_mode & PERMISSION_BITS : DEFFILEMODE;
    g_autofree char *temporary = random_name(".rbprof-", "");
    if (!write_new_file(folder, temporary, mode, bytes, length))
        return false;
    if (keep && renameat(folder, temporary, folder, output->file) == 0)
        return true;
    discard(folder, temporary);
    return !keep || (errno == EBUSY && write_in_place(folder, output->file, bytes, length));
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

static bool use_descriptor(struct output *output, int number)
{
    int flags = fcntl(number, F_GETFL);
    /* Only those that we inherited stay open across an exec. */
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fcntl(number, F_GETFD) != 0) {
        errno = EBADF;
        return false;
    }
    output->stream = fcntl(number, F_DUPFD_CLOEXEC, 0);
    return output->stream >= 0;
}

/* A device, a pipe or a file in /proc cannot be replaced, and must not be. */
static bool prepare_named(struct output *output)
{
    guint64 number;
    if (strcmp(output->folder, "/proc/self/fd") == 0 &&
        g_ascii_string_to_unsigned(output->file, 10, 0, INT_MAX, &number, NULL))
        return use_descriptor(output, (int)number);

    g_auto(descriptor) folder = folder_open_resolved(output->folder, 0);
    bool in_proc = folder_is_in_proc(folder);
    g_auto(descriptor) handle = openat(folder, output->file, O_PATH | O_CLOEXEC | (in_proc ? 0 : O_NOFOLLOW));
    struct stat file;
    struct stat parent;
    if (fstat(handle, &file) != 0 || fstat(folder, &parent) != 0 || (S_ISREG(file.st_mode) && !in_proc))
        return try_writing(output);
    /* A second name is a hard link, which anyone may have made. */
    errno = EACCES;
    if (S_ISDIR(file.st_mode) || (file.st_nlink <= 1 && !file_may_be_planted(&file, &parent)))
        output->stream = file_reopen(handle, O_WRONLY | O_APPEND | O_NOCTTY);
    return output->stream >= 0;
}

static bool explain(GError **error)
{
    return fail(error, "%s; name a file in a folder that exists and that %s can write to", g_strerror(errno),
                getuid() == geteuid() ? "you" : "the user who ran sudo");
}

static bool prepare(struct output *output, bool generated, GError **error)
{
    if (output_is_stdout(output))
        return use_descriptor(output, STDOUT_FILENO) || explain(error);
    g_autoptr(SavedRights) rights = credentials_act_as(output->owner, error);
    g_autofree char *path = !rights ? NULL : generated ? g_strdup(output->name) : path_resolve(output->name, error);
    if (!path)
        return false;
    output->folder = g_path_get_dirname(path);
    output->file = g_path_get_basename(path);
    errno = output->name[0] ? EISDIR : ENOENT;
    if (!output->name[0] || g_str_has_suffix(output->name, "/"))
        return explain(error);
    return (generated ? try_writing(output) : prepare_named(output)) || explain(error);
}

static struct output *output_new(const char *path, bool generated, const struct credentials *owner, GError **error)
{
    g_autoptr(Output) output = g_new(struct output, 1);
    *output = (struct output){.name = g_strdup(path), .stream = -1, .owner = owner};
    if (prepare(output, generated, error))
        return g_steal_pointer(&output);
    g_prefix_error(error, "cannot write %s: ", output_name(output));
    return NULL;
}

struct output *output_open(const char *path, const struct credentials *owner, GError **error)
{
    return output_new(path, false, owner, error);
}

struct output *output_open_generated(const char *path, const struct credentials *owner, GError **error)
{
    return output_new(path, true, owner, error);
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream >= 0)
        close(output->stream);
    g_free(output->name);
    g_free(output->folder);
    g_free(output->file);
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
    if (one->stream >= 0 || other->stream >= 0)
        return output_is_stdout(one) && output_is_stdout(other);
    g_autofree char *folder = g_canonicalize_filename(one->folder, NULL);
    g_autofree char *other_folder = g_canonicalize_filename(other->folder, NULL);
    return strcmp(one->file, other->file) == 0 && strcmp(folder, other_folder) == 0;
}

bool output_write(struct output *output, const void *bytes, size_t length, GError **error)
{
    g_autoptr(SavedRights) rights = credentials_act_as(output_is_stdout(output) ? NULL : output->owner, error);
    if (!rights)
        return false;
    bool written =
        output->stream < 0 ? write_beside(output, bytes, length, true) : file_write_all(output->stream, bytes, length);
    return written || fail_errno(error, "cannot write %s", output_name(output));
}

char *output_rescue(const struct credentials *owner, const void *bytes, size_t length)
{
    g_autoptr(SavedRights) rights = credentials_act_as(owner, NULL);
    g_autofree char *path = rights ? path_resolve(g_get_tmp_dir(), NULL) : NULL;
    g_auto(descriptor) folder = path ? folder_open_resolved(path, 0) : -1;
    g_autofree char *name = random_name("rbprof-", ".pb.gz");
    return write_new_file(folder, name, PRIVATE_MODE, bytes, length) ? g_build_filename(path, name, NULL) : NULL;
}
