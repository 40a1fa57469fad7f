#include "export/files/sink.h"

#include "format/format.h"
#include "format/pprof/pprof.h"
#include "util/clock.h"
#include "util/os/files.h"
#include "util/os/paths.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXTENSION ".pb.gz"

struct sink {
    struct output *file;
    const struct format *format; /* NULL for pprof */
    char *name;                  /* as it was given or made up */
    char *folder;                /* resolved */
    const struct credentials *owner;
    uint32_t periods;
    uint32_t written;
};

static bool is_taken(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static char *default_name(const char *extension)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *stem = g_date_time_format(now, "rbprof-%Y%m%d-%H%M%S");
    g_autofree char *name = g_strconcat(stem, extension, NULL);
    return is_taken(name) ? g_strdup_printf("%s-%d%s", stem, getpid(), extension) : g_steal_pointer(&name);
}

static bool open_file(struct sink *sink, const char *path, bool generated, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    if (g_str_has_suffix(lower, ".svg"))
        return fail(error, "cannot write %s: the flame graph is a page; end the name in .html", path);
    sink->format = format_for_path(path, NULL);
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return fail(error, "-o - would write a binary profile to the terminal; redirect it, or name a file");
    sink->file = (generated ? output_open_generated : output_open)(path, sink->owner, error);
    return sink->file != NULL;
}

static bool make_folder(const char *path)
{
    g_autofree char *above = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_auto(descriptor) parent = folder_open_resolved(above, 0);
    struct stat status;
    return parent >= 0 && ((fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode)) ||
                           mkdirat(parent, name, ACCESSPERMS) == 0);
}

static bool find_folder(struct sink *sink, const char *path, bool generated, const char *option, GError **error)
{
    g_autoptr(SavedRights) rights = credentials_act_as(sink->owner, error);
    sink->folder = !rights ? NULL : generated ? g_strdup(path) : path_resolve(path, error);
    if (sink->folder && make_folder(sink->folder))
        return true;
    if (sink->folder)
        fail(error, "%s; with %s, -o names a folder that you can write to", g_strerror(errno), option);
    g_prefix_error(error, "cannot make the folder %s: ", path);
    return false;
}

static bool open_folder(struct sink *sink, const char *path, bool generated, enum sink_kind kind, GError **error)
{
    const char *option = kind == SINK_RUNS ? "--repeat" : "--period";
    if (!path[0] || strcmp(path, "-") == 0)
        return fail(error, "%s writes a file for each %s, so -o must be a folder, not \"%s\"", option,
                    kind == SINK_RUNS ? "run" : "period", path);
    if (!find_folder(sink, path, generated, option, error))
        return false;
    g_autofree char *trial = g_build_filename(sink->folder, "rbprof" EXTENSION, NULL);
    g_autoptr(Output) output = output_open_generated(trial, sink->owner, error);
    return output != NULL;
}

struct sink *sink_open(const char *path, enum sink_kind kind, const struct credentials *owner, GError **error)
{
    struct sink *sink = g_new0(struct sink, 1);
    sink->owner = owner;
    const char *name = sink->name = path ? g_strdup(path) : default_name(kind == SINK_FILE ? EXTENSION : "");
    if (!(kind == SINK_FILE ? open_file(sink, name, !path, error) : open_folder(sink, name, !path, kind, error)))
        g_clear_pointer(&sink, sink_free);
    return sink;
}

void sink_free(struct sink *sink)
{
    if (!sink)
        return;
    output_free(sink->file);
    g_free(sink->name);
    g_free(sink->folder);
    g_free(sink);
}

const struct output *sink_file(const struct sink *sink)
{
    return sink->file;
}

const char *sink_readable(const struct sink *sink)
{
    if (!sink->file)
        return sink->written > 0 ? sink->name : NULL;
    bool is_pprof = !sink->format || sink->format->binary;
    return is_pprof && !output_is_stdout(sink->file) && g_file_test(sink->name, G_FILE_TEST_IS_REGULAR) ? sink->name
                                                                                                        : NULL;
}

char *sink_describe(const struct sink *sink)
{
    if (sink->file)
        return g_strdup(output_name(sink->file));
    return g_strdup_printf("%u profile%s in %s", sink->written, plural(sink->written, "s"), sink->folder);
}

/* In UTC and numbered, so that names sort in the order of their periods; and never that of a file already there. */
static char *period_path(struct sink *sink, const struct profile *profile)
{
    g_autoptr(GDateTime) start =
        g_date_time_new_from_unix_utc(profile_get_header(profile)->start_ns / (int64_t)SECOND_NS);
    g_autofree char *stem = g_date_time_format(start, "rbprof-%Y%m%dT%H%M%SZ");
    g_autofree char *path = g_strdup_printf("%s/%s-%06u" EXTENSION, sink->folder, stem, ++sink->periods);
    return is_taken(path) ? g_strdup_printf("%s/%s-%06u-%d" EXTENSION, sink->folder, stem, sink->periods, getpid())
                          : g_steal_pointer(&path);
}

/* `path` is NULL for the one file. */
static bool write_to(const struct sink *sink, const char *path, const struct profile *profile, GError **error)
{
    g_autoptr(GBytes) encoded =
        sink->format ? format_encode(sink->format, &(struct view){.profile = profile}) : pprof_encode(profile);

    g_autoptr(GError) problem = NULL;
    g_autoptr(Output) own = path ? output_open_generated(path, sink->owner, &problem) : NULL;
    if (!problem &&
        output_write(own ? own : sink->file, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), &problem))
        return true;
    g_autoptr(GBytes) whole = pprof_encode(profile);
    g_autofree char *rescued = output_rescue(sink->owner, g_bytes_get_data(whole, NULL), g_bytes_get_size(whole));
    return rescued ? fail(error, "%s; the profile is in %s instead", problem->message, rescued)
                   : fail(error, "%s; the temporary folder would not take it either", problem->message);
}

bool sink_write(struct sink *sink, const struct profile *profile, GError **error)
{
    g_autofree char *path = sink->file ? NULL : period_path(sink, profile);
    bool written = write_to(sink, path, profile, error);
    sink->written += written;
    return written;
}

char *sink_write_run(struct sink *sink, const struct profile *profile, uint32_t number, bool complete, GError **error)
{
    g_autofree char *path =
        g_strdup_printf("%s/run-%03u" EXTENSION "%s", sink->folder, number, complete ? "" : ".incomplete");
    if (!write_to(sink, path, profile, error))
        return NULL;
    sink->written += complete;
    return g_steal_pointer(&path);
}
