/* A full folder has hundreds of thousands of files, too many to list each period or to remember. So a scan keeps their
 * total size and only the oldest, and the next scan comes when those have been deleted. */
#include "export/delivery/folder.h"

#include "util/clock.h"
#include "util/os/files.h"
#include "util/os/log.h"
#include "util/os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30)
#define DEFAULT_MAX_AGE_NS (SECOND_NS * 7 * 24 * 3600)
/* Others may delete files too, so a total older than this is counted again before anything is deleted. */
#define SCAN_LIFE_NS (3600 * SECOND_NS)
#define OWN_NAME "[0-9]{8}T[0-9]{6}\\.[0-9]{3}Z-[0-9]+-[0-9a-f]+-[0-9]+\\.pb\\.gz"

enum {
    MOST_LISTED = 8192,
    MOST_SERVICE_BYTES = 120,
};

struct file {
    uint64_t written_ns;
    uint64_t bytes;
    char path[]; /* within the folder */
};

struct folder {
    char *path; /* resolved */
    uint64_t max_bytes;
    uint64_t max_age_ns;
    GRegex *own_name;

    uint64_t scanned_ns; /* 0 if a scan is needed */
    uint64_t bytes;      /* of disk, for the profiles and their folders */
    uint64_t files;
    GPtrArray *oldest; /* of struct file, the very oldest last */
    uint64_t next_warning_ns;
};

static int open_root(const struct folder *folder)
{
    return folder_open_resolved(folder->path, 0755);
}

struct folder *folder_new(const struct destination *destination, GError **error)
{
    char *path = path_resolve(destination->address, error);
    if (!path) {
        g_prefix_error(error, "cannot write to the folder %s: ", destination->address);
        return NULL;
    }
    struct folder *folder = g_new0(struct folder, 1);
    folder->path = path;
    folder->max_bytes = destination->max_bytes ? destination->max_bytes : DEFAULT_MAX_BYTES;
    folder->max_age_ns = destination->max_age_ns ? destination->max_age_ns : DEFAULT_MAX_AGE_NS;
    folder->own_name =
        g_regex_new("^(" OWN_NAME "|\\." OWN_NAME "\\.tmp)$", G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    folder->oldest = g_ptr_array_new_with_free_func(g_free);

    g_auto(descriptor) root = open_root(folder);
    if (root >= 0 && faccessat(root, ".", W_OK | X_OK, AT_EACCESS) == 0)
        return folder;
    fail_errno(error, "cannot write to the folder %s", folder->path);
    folder_free(folder);
    return NULL;
}

void folder_free(struct folder *folder)
{
    if (!folder)
        return;
    g_free(folder->path);
    g_regex_unref(folder->own_name);
    g_ptr_array_unref(folder->oldest);
    g_free(folder);
}

static gint newest_first(gconstpointer one, gconstpointer other)
{
    const struct file *first = *(const struct file *const *)one;
    const struct file *second = *(const struct file *const *)other;
    if (first->written_ns != second->written_ns)
        return first->written_ns < second->written_ns ? 1 : -1;
    return strcmp(strchr(second->path, '/'), strchr(first->path, '/'));
}

static void keep_oldest(struct folder *folder)
{
    g_ptr_array_sort(folder->oldest, newest_first);
    if (folder->oldest->len > MOST_LISTED)
        g_ptr_array_remove_range(folder->oldest, 0, folder->oldest->len - MOST_LISTED);
}

/* Blocks may be allotted late, or hold compressed data, so a file counts for its length at least. */
static uint64_t space_of(const struct stat *status)
{
    return MAX((uint64_t)status->st_blocks * S_BLKSIZE, S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0);
}

static uint64_t space_at(int parent, const char *path)
{
    struct stat status;
    return fstatat(parent, path, &status, AT_SYMLINK_NOFOLLOW) == 0 ? space_of(&status) : 0;
}

static void scan_service(struct folder *folder, int root, const char *service)
{
    uint64_t files_before = folder->files;
    g_autoptr(DIR) listing = folder_list_at(root, service);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat status;
        if (!g_regex_match(folder->own_name, entry->d_name, 0, NULL) ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
            continue;
        size_t size = strlen(service) + strlen(entry->d_name) + sizeof("/");
        struct file *file = g_malloc(sizeof(*file) + size);
        file->written_ns = (uint64_t)status.st_mtim.tv_sec * SECOND_NS + (uint64_t)status.st_mtim.tv_nsec;
        file->bytes = space_of(&status);
        g_snprintf(file->path, size, "%s/%s", service, entry->d_name);
        folder->bytes += file->bytes;
        folder->files++;
        g_ptr_array_add(folder->oldest, file);
        if (folder->oldest->len == 2 * MOST_LISTED)
            keep_oldest(folder);
    }
    if (folder->files > files_before)
        folder->bytes += space_at(root, service);
}

static void scan(struct folder *folder, int root, uint64_t now_ns)
{
    folder->scanned_ns = now_ns;
    folder->bytes = space_at(root, ".");
    folder->files = 0;
    g_ptr_array_set_size(folder->oldest, 0);
    g_autoptr(DIR) listing = folder_list_at(root, ".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            scan_service(folder, root, entry->d_name);
    }
    keep_oldest(folder);
}

static int open_service(int root, const char *service)
{
    return openat(root, service, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* False if there is none, or it cannot be deleted. */
static bool delete_oldest(struct folder *folder, int root, uint64_t now_ns)
{
    if (folder->oldest->len == 0)
        scan(folder, root, now_ns);
    if (folder->oldest->len == 0)
        return false;
    g_autofree struct file *file = g_ptr_array_steal_index(folder->oldest, folder->oldest->len - 1);
    g_auto(GStrv) parts = g_strsplit(file->path, "/", 2);
    g_auto(descriptor) service = open_service(root, parts[0]);
    folder->bytes -= MIN(file->bytes, folder->bytes);
    folder->files--;
    if (service >= 0 && unlinkat(service, parts[1], 0) == 0) {
        uint64_t service_bytes = space_at(root, parts[0]);
        unlinkat(root, parts[0], AT_REMOVEDIR); /* if it is now empty */
        folder->bytes += space_at(root, parts[0]) - MIN(service_bytes, folder->bytes);
        return true;
    }
    if (errno == ENOENT)
        folder->scanned_ns = 0;
    else if (log_is_due(&folder->next_warning_ns))
        log_warning("cannot delete %s/%s to keep the folder within its limits: %s", folder->path, file->path,
                    g_strerror(errno));
    return false;
}

static bool is_over(const struct folder *folder, uint64_t now_ns)
{
    const struct file *oldest = folder->oldest->len > 0 ? folder->oldest->pdata[folder->oldest->len - 1] : NULL;
    return (folder->bytes > folder->max_bytes && folder->files > 1) ||
           (oldest && oldest->written_ns < now_ns && now_ns - oldest->written_ns > folder->max_age_ns);
}

static bool needs_scan(const struct folder *folder, uint64_t now_ns)
{
    return folder->scanned_ns == 0 || (folder->oldest->len == 0 && folder->files > 0) ||
           (is_over(folder, now_ns) && now_ns - folder->scanned_ns > SCAN_LIFE_NS);
}

void folder_tidy(struct folder *folder, uint64_t now_ns)
{
    g_auto(descriptor) root = needs_scan(folder, now_ns) || is_over(folder, now_ns) ? open_root(folder) : -1;
    for (bool going = root >= 0; going;) {
        if (needs_scan(folder, now_ns))
            scan(folder, root, now_ns);
        going = is_over(folder, now_ns) && (delete_oldest(folder, root, now_ns) || folder->scanned_ns == 0);
    }
}

char *folder_for_service(const char *service)
{
    GString *name = g_string_new(NULL);
    for (const char *at = service ? service : "_"; *at && name->len < MOST_SERVICE_BYTES; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        bool safe = g_unichar_isalnum(letter) || (name->len > 0 && (letter == '.' || letter == '-'));
        g_string_append_unichar(name, safe ? letter : '_');
    }
    return g_string_free(name, FALSE);
}

static char *copy_digits(const char *text, const char *digits)
{
    return g_strcanon(g_strndup(text ? text : "0", 8), digits, '0');
}

/* The same for the same payload, so one that is repeated after a crash replaces itself. */
static char *name_file(const struct payload *payload)
{
    uint64_t start_ns = (uint64_t)MAX(payload->start_ns, 0);
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc((gint64)(start_ns / SECOND_NS));
    g_autofree char *time = g_date_time_format(start, "%Y%m%dT%H%M%S");
    g_autofree char *pid = copy_digits(payload_tag(payload, TAG_PROCESS_ID), G_CSET_DIGITS);
    g_autofree char *id = copy_digits(payload_tag(payload, TAG_RUNTIME_ID), G_CSET_DIGITS "abcdef");
    return g_strdup_printf("%s.%03" PRIu64 "Z-%s-%s-%" PRIu32 ".pb.gz", time, start_ns % SECOND_NS / MILLISECOND_NS,
                           pid, id, payload->sequence);
}

bool folder_read_name(const char *path, struct folder_name *name)
{
    const char *slash = strrchr(path, '/');
    struct tm start = {0};
    const char *rest = strptime(slash ? slash + 1 : path, "%4Y%2m%2dT%2H%2M%2S.", &start);
    if (!rest || start.tm_year < 70 || start.tm_year > 200)
        return false;
    static const char *const ENDINGS[] = {"Z-", "-", "-", ".pb.gz"};
    uint64_t numbers[G_N_ELEMENTS(ENDINGS)];
    for (size_t index = 0; index < G_N_ELEMENTS(ENDINGS); index++) {
        char *end;
        numbers[index] = g_ascii_strtoull(rest, &end, index == 2 ? 16 : 10);
        if (end == rest || numbers[index] > UINT32_MAX || !g_str_has_prefix(end, ENDINGS[index]))
            return false;
        rest = end + strlen(ENDINGS[index]);
    }
    *name = (struct folder_name){(int64_t)((uint64_t)timegm(&start) * SECOND_NS + numbers[0] * MILLISECOND_NS),
                                 numbers[1] << 32 | numbers[2], numbers[3]};
    return !*rest;
}

static bool write_file(struct folder *folder, int root, const char *service, const char *name, GBytes *pprof)
{
    if (root < 0)
        return false;
    uint64_t before = space_at(root, ".") + space_at(root, service);
    if (mkdirat(root, service, 0755) != 0 && errno != EEXIST)
        return false;
    g_auto(descriptor) fd = open_service(root, service);
    g_autofree char *temporary = g_strdup_printf(".%s.tmp", name);
    if (fd < 0 || !file_replace_at(fd, name, temporary, 0644, g_bytes_get_data(pprof, NULL), g_bytes_get_size(pprof)))
        return false;
    folder->bytes += space_at(root, ".") + space_at(root, service) + space_at(fd, name) - before;
    return true;
}

/* Deletes only `bytes` of the oldest, so that another program that fills the disk cannot cost the whole history. */
static uint32_t evict(struct folder *folder, int root, uint64_t bytes, uint64_t now_ns)
{
    uint32_t evicted = 0;
    uint64_t before = folder->bytes;
    while (folder->bytes + bytes > before && delete_oldest(folder, root, now_ns))
        evicted++;
    if (evicted > 0 && log_is_due(&folder->next_warning_ns))
        log_warning("dropping the oldest profiles in the folder %s: its disk is full", folder->path);
    return evicted;
}

struct outcome folder_write(struct folder *folder, const struct payload *payload)
{
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    folder_tidy(folder, now_ns);
    g_autofree char *service = folder_for_service(payload_tag(payload, TAG_SERVICE));
    g_autofree char *name = name_file(payload);
    struct outcome outcome = {.kind = OUTCOME_SENT, .bytes = g_bytes_get_size(payload->pprof)};
    g_auto(descriptor) root = open_root(folder);
    bool written = write_file(folder, root, service, name, payload->pprof);
    if (!written && root >= 0 && disk_is_full(errno)) {
        outcome.evicted = evict(folder, root, outcome.bytes, now_ns);
        written = write_file(folder, root, service, name, payload->pprof);
    }
    if (!written) {
        outcome.cause = errno;
        /* ENOTDIR: a file or link has the name of this service's folder. Retrying would hold up the other services. */
        outcome.kind = root >= 0 && errno == ENOTDIR ? OUTCOME_REFUSED : OUTCOME_FAILED;
        g_snprintf(outcome.reason, sizeof(outcome.reason), "%s: %s", service, g_strerror(outcome.cause));
        return outcome;
    }
    folder->files++;
    folder_tidy(folder, now_ns);
    return outcome;
}
