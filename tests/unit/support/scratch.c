#include "scratch.h"

#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static char *root;
static int real_stderr;
static _Atomic uint64_t capacity = UINT64_MAX;

void scratch_enter(void)
{
    root = g_dir_make_tmp("rbprof-unit-XXXXXX", NULL);
    real_stderr = dup(STDERR_FILENO);
    g_auto(descriptor) log = memfd_create("log", 0);
    if (!root || chdir(root) != 0 || fcntl(log, F_SETFL, O_APPEND) != 0 || dup2(log, STDERR_FILENO) < 0)
        g_error("cannot make a folder and a log for the test");
}

/* Each folder comes after what is in it. */
static void visit(const char *folder, void (*visitor)(const FTSENT *entry, void *context), void *context)
{
    g_autofree char *start = g_strdup(folder);
    FTS *tree = fts_open((char *[]){start, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D && entry->fts_info != FTS_NS)
            visitor(entry, context);
    }
    fts_close(tree);
}

static void remove_entry(const FTSENT *entry, void *context G_GNUC_UNUSED)
{
    remove(entry->fts_path);
}

void scratch_leave(void)
{
    dup2(real_stderr, STDERR_FILENO);
    visit(root, remove_entry, NULL);
    g_free(root);
}

static void add_size(const FTSENT *entry, void *total)
{
    if (entry->fts_info == FTS_F)
        *(uint64_t *)total += (uint64_t)entry->fts_statp->st_size;
}

uint64_t scratch_bytes(const char *folder)
{
    uint64_t total = 0;
    visit(folder, add_size, &total);
    return total;
}

static void add_blocks(const FTSENT *entry, void *total)
{
    *(uint64_t *)total += (uint64_t)entry->fts_statp->st_blocks * S_BLKSIZE;
}

uint64_t scratch_space(const char *path)
{
    uint64_t total = 0;
    visit(path, add_blocks, &total);
    return total;
}

static void add_path(const FTSENT *entry, void *paths)
{
    if (entry->fts_info != FTS_DP)
        g_ptr_array_add(paths, g_strdup(entry->fts_path));
}

static gint by_text(gconstpointer one, gconstpointer other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

char *scratch_list(const char *folder)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    visit(folder, add_path, paths);
    g_ptr_array_sort(paths, by_text);
    GString *list = g_string_new(NULL);
    for (guint i = 0; i < paths->len; i++)
        g_string_append_printf(list, "%s%s", i > 0 ? " " : "", (char *)paths->pdata[i] + strlen(folder) + 1);
    return g_string_free(list, FALSE);
}

void scratch_write(const char *path, const char *bytes, size_t length)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, 0755) != 0 ||
        !g_file_set_contents_full(path, bytes, (gssize)length, G_FILE_SET_CONTENTS_NONE, 0644, NULL))
        g_error("cannot write %s", path);
}

GBytes *scratch_read(const char *path)
{
    GString *content = file_read_named(path, INT_MAX, NULL);
    if (!content)
        g_error("cannot read %s", path);
    return g_string_free_to_bytes(content);
}

uint32_t times_logged(const char *part)
{
    g_autoptr(GString) log = file_read_named("/proc/self/fd/2", INT_MAX, NULL);
    uint32_t times = 0;
    for (const char *at = log->str; (at = strstr(at, part)); at++)
        times++;
    return times;
}

void scratch_set_capacity(uint64_t bytes)
{
    capacity = bytes;
}

/* The linker sends the product's calls of write here. The log has no link, and so is on no disk. */
ssize_t write_within_capacity(int fd, const void *bytes, size_t length) __asm__("__wrap_write");

ssize_t write_within_capacity(int fd, const void *bytes, size_t length)
{
    struct stat status;
    if (capacity != UINT64_MAX && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 0) {
        int64_t growth = lseek(fd, 0, SEEK_CUR) + (int64_t)length - status.st_size;
        if (growth > 0 && scratch_bytes(root) + (uint64_t)growth > capacity) {
            errno = ENOSPC;
            return -1;
        }
    }
    return syscall(SYS_write, fd, bytes, length);
}
