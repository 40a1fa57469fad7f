/* Nothing is synced: the page cache outlives a killed agent, and after a power cut the checksums tell what is whole. */
#include "export/delivery/spool_files.h"

#include "export/delivery/batch_file.h"
#include "util/os/files.h"
#include "util/os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zlib.h>

#define VERSION_FILE "version"
#define UNFINISHED_FILE "unfinished"
#define CURSOR_SUFFIX ".cursor"

enum {
    READING = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
    MOST_SMALL_FILE_BYTES = 256,
    MOST_BATCH_BYTES = 1 << 30,
};

static GString *read_file(int folder, const char *name, size_t limit)
{
    g_auto(descriptor) fd = openat(folder, name, READING);
    return fd < 0 ? NULL : file_read(fd, limit);
}

static bool check_version(int folder, const char *path, GError **error)
{
    g_autoptr(GString) text = read_file(folder, VERSION_FILE, MOST_SMALL_FILE_BYTES);
    if (!text && errno != ENOENT)
        return fail_errno(error, "cannot read %s/" VERSION_FILE, path);
    uint64_t version = text ? g_ascii_strtoull(text->str, NULL, 10) : 0;
    if (version > SPOOL_VERSION)
        return fail(error,
                    "the spool %s has format version %" PRIu64 ", and this agent reads up to version %d; run the newer "
                    "agent that wrote it, or move it away",
                    path, version, SPOOL_VERSION);
    return true;
}

static bool write_version(int folder)
{
    static const char text[] = G_STRINGIFY(SPOOL_VERSION) "\n";
    return file_replace_at(folder, VERSION_FILE, UNFINISHED_FILE, 0600, text, strlen(text));
}

static bool claim(int folder, const char *path, GError **error)
{
    struct stat status;
    if (folder < 0 || fstat(folder, &status) != 0)
        return fail_errno(error, "cannot open the spool %s", path);
    if (status.st_uid != geteuid())
        return fail(error, "the spool %s belongs to another user; give this agent a state folder of its own", path);
    if (flock(folder, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? fail(error, "another agent is using the spool %s; stop it, or give this one another state folder",
                          path)
                   : fail_errno(error, "cannot lock the spool %s", path);
    if (!check_version(folder, path, error))
        return false;
    if (fchmod(folder, 0700) != 0 || (!write_version(folder) && !disk_is_full(errno)))
        return fail_errno(error, "cannot write to the spool %s", path);
    return true;
}

int spool_files_open(const char *path, GError **error)
{
    g_autofree char *above = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *resolved = path_resolve(above, error);
    g_auto(descriptor) parent = resolved ? folder_open_resolved(resolved, 0700) : -1;
    if (parent < 0 || (mkdirat(parent, name, 0700) != 0 && errno != EEXIST)) {
        if (resolved)
            fail(error, "%s", g_strerror(errno));
        g_prefix_error(error, "cannot make the spool %s: ", path);
        return -1;
    }
    int folder = openat(parent, name, READING | O_DIRECTORY);
    if (claim(folder, path, error))
        return folder;
    if (folder >= 0)
        close(folder);
    return -1;
}

static char *name_batch(const struct stored_batch *batch)
{
    return g_strdup_printf("%012" PRIu64 "-%" PRIu32 ".batch", batch->number, batch->payloads);
}

/* Always as long, so that it is rewritten in place: in one step, and even on a full disk. */
static char *format_cursor(const struct stored_cursor *cursor)
{
    g_autofree char *line = g_strdup_printf("%02u %020" PRIu64 " %010" PRIu32 " %010" PRIu32, (unsigned)cursor->kind,
                                            cursor->position.batch, cursor->position.payload, cursor->position.request);
    return g_strdup_printf("%s %08lx\n", line, crc32_z(0, (const Bytef *)line, strlen(line)));
}

static void list_batch(int folder, const char *name, GArray *batches)
{
    char *rest;
    struct stored_batch batch = {.number = g_ascii_strtoull(name, &rest, 10)};
    batch.payloads = *rest ? (uint32_t)g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    g_autofree char *expected = name_batch(&batch);
    struct stat status;
    if (strcmp(name, expected) != 0 || batch.number > INT64_MAX ||
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
        return;
    batch.bytes = disk_space_for(folder, (uint64_t)status.st_size);
    g_array_append_val(batches, batch);
}

static void list_cursor(int folder, const char *name, GArray *cursors)
{
    struct stored_cursor cursor = {0};
    size_t length = strlen(name) - strlen(CURSOR_SUFFIX);
    g_autoptr(GString) text = read_file(folder, name, MOST_SMALL_FILE_BYTES);
    if (!text || length >= sizeof(cursor.name))
        return;
    memcpy(cursor.name, name, length);

    char *rest = text->str;
    cursor.kind = (enum destination_kind)g_ascii_strtoull(rest, &rest, 10);
    cursor.position.batch = g_ascii_strtoull(rest, &rest, 10);
    cursor.position.payload = (uint32_t)g_ascii_strtoull(rest, &rest, 10);
    cursor.position.request = (uint32_t)g_ascii_strtoull(rest, &rest, 10);
    g_autofree char *expected = format_cursor(&cursor);
    if (!g_str_has_prefix(text->str, expected))
        cursor.position = (struct position){0};
    g_array_append_val(cursors, cursor);
}

static gint by_number(gconstpointer one, gconstpointer other)
{
    const struct stored_batch *first = one;
    const struct stored_batch *second = other;
    return (first->number > second->number) - (first->number < second->number);
}

void spool_files_list(int folder, GArray *batches, GArray *cursors)
{
    g_autoptr(DIR) listing = folder_list_at(folder, ".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (g_str_has_suffix(entry->d_name, CURSOR_SUFFIX))
            list_cursor(folder, entry->d_name, cursors);
        else
            list_batch(folder, entry->d_name, batches);
    }
    g_array_sort(batches, by_number);
}

bool spool_files_write_batch(int folder, const struct stored_batch *batch, GBytes *bytes)
{
    g_autofree char *name = name_batch(batch);
    /* The disk may have been full at the start. */
    return (faccessat(folder, VERSION_FILE, F_OK, 0) == 0 || write_version(folder)) &&
           file_replace_at(folder, name, UNFINISHED_FILE, 0600, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

GBytes *spool_files_read_batch(int folder, const struct stored_batch *batch)
{
    g_autofree char *name = name_batch(batch);
    GString *content = read_file(folder, name, MOST_BATCH_BYTES);
    return content ? g_string_free_to_bytes(content) : NULL;
}

bool spool_files_write_cursor(int folder, const struct stored_cursor *cursor)
{
    g_autofree char *name = g_strconcat(cursor->name, CURSOR_SUFFIX, NULL);
    g_autofree char *text = format_cursor(cursor);
    /* A link may have been put here before the spool was closed to others. */
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && (!S_ISREG(status.st_mode) || status.st_nlink > 1))
        unlinkat(folder, name, 0);
    g_auto(descriptor) fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    return fd >= 0 && file_write_all(fd, text, strlen(text));
}

void spool_files_remove_batch(int folder, const struct stored_batch *batch)
{
    g_autofree char *name = name_batch(batch);
    unlinkat(folder, name, 0);
}

void spool_files_remove_cursor(int folder, const struct stored_cursor *cursor)
{
    g_autofree char *name = g_strconcat(cursor->name, CURSOR_SUFFIX, NULL);
    unlinkat(folder, name, 0);
}
