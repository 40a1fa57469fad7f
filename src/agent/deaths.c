#include "agent/deaths.h"

#include "agent/state_files.h"
#include "export/files/writer.h"
#include "profilers/crash/report_text.h"
#include "ruby/symbols/stack_json.h"
#include "util/os/log.h"

#include <string.h>

#define FOLDER "last-stacks"
#define ENDING ".json"

enum {
    LOGGED_FRAMES = 8,
    LOGGED_RETAINERS = 3,
};

struct deaths {
    char *folder;
    struct writer *writer; /* so that a slow disk does not hold up the sampling */
};

static char *file_name_of(const json_t *report)
{
    g_autofree char *time = g_strdup(json_text_at(report, "time"));
    return g_strdup_printf("%s-%lld" ENDING, g_strdelimit(time, ":", '-'), json_number_at(report, "pid"));
}

/* On the writer's thread. */
static bool keep(void *context, void *report, GError **error G_GNUC_UNUSED)
{
    const struct deaths *deaths = context;
    g_autofree char *name = file_name_of(report);
    g_autofree char *text = json_finish(report);
    state_files_keep(deaths->folder, name, text, strlen(text));
    return true;
}

struct deaths *deaths_new(const char *state_folder)
{
    struct deaths *deaths = g_new(struct deaths, 1);
    *deaths = (struct deaths){state_files_folder(state_folder, FOLDER), writer_new(keep, deaths)};
    return deaths;
}

void deaths_free(struct deaths *deaths)
{
    if (!deaths)
        return;
    writer_free(deaths->writer);
    g_free(deaths->folder);
    g_free(deaths);
}

static void append_first(GString *line, const json_t *list, size_t most, const char *opening, const char *separator,
                         char *(*describe)(const json_t *))
{
    for (size_t index = 0; index < MIN(json_array_size(list), most); index++) {
        g_autofree char *text = describe(json_array_get(list, index));
        g_string_append_printf(line, "%s%s", index == 0 ? opening : separator, text);
    }
}

static char *holder_text(const json_t *holder)
{
    return g_strdup(json_text_at(holder, "text"));
}

static void log_report(const struct deaths *deaths, const json_t *report)
{
    g_autofree char *headline = last_stacks_headline(report);
    g_autoptr(GString) line = g_string_new(headline);
    const json_t *threads = json_object_get(report, "threads");
    append_first(line, threads, 1, "; thread ", "", last_stacks_thread);
    append_first(line, json_object_get(json_array_get(threads, 0), "frames"), LOGGED_FRAMES, " was in ", " < ",
                 frame_to_text);
    append_first(line, json_object_get(report, "retainers"), LOGGED_RETAINERS, "; it retained ", ", ",
                 last_stacks_retainer);
    append_first(line, json_object_get(report, "holders"), LOGGED_RETAINERS, "; ", "; ", holder_text);
    g_autofree char *name = file_name_of(report);
    if (deaths->folder)
        g_string_append_printf(line, "; see %s/%s", deaths->folder, name);
    log_warning("%s", line->str);
}

void deaths_take(struct deaths *deaths, const struct stats *stats, struct heap_watch *heaps)
{
    size_t index;
    json_t *report;
    json_array_foreach (stats->deaths, index, report) {
        heap_watch_explain(heaps, report);
        log_report(deaths, report);
        if (deaths->folder)
            writer_add(deaths->writer, json_incref(report));
    }
    json_array_clear(stats->deaths);
}
