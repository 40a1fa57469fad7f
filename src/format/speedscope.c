/* speedscope's format, for one sample type. With times, each thread is a profile of its own, in their order; without,
 * one profile has every sample. The stacks are written as text: as Jansson's values they would take ten times the
 * room. */
#include "format/amounts.h"
#include "format/format.h"
#include "profile/analysis/tracks.h"
#include "profile/comments.h"
#include "profile/function_table.h"
#include "util/json.h"

#include <inttypes.h>
#include <string.h>

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct writer {
    const struct view *view;
    GString *text;
    json_t *frames;
    struct function_table *functions;
    char **numbers;   /* by function, and last for no stack: the frame's number as text, or NULL until it is needed */
    GString *weights; /* these two are of the profile that is being written */
    int64_t total;
    uint32_t profiles;
};

static const char *frame_number(struct writer *writer, uint32_t number)
{
    static const struct function_info NO_STACK = {.label = FRAME_NO_STACK, .file = ""};
    if (writer->numbers[number])
        return writer->numbers[number];
    const struct function_info *function =
        number < function_table_count(writer->functions) ? function_table_get(writer->functions, number) : &NO_STACK;
    writer->numbers[number] = g_strdup_printf("%zu", json_array_size(writer->frames));
    json_array_append_new(writer->frames,
                          json_pack("{ss ss* so*}", "name", function->label, "file",
                                    function->file[0] ? function->file : NULL, "line",
                                    function->first_line > 0 ? json_integer(function->first_line) : NULL));
    return writer->numbers[number];
}

static void open_profile(struct writer *writer)
{
    g_string_append(writer->text, writer->profiles++ ? ",{\"samples\":[" : "{\"samples\":[");
}

/* speedscope refuses a negative weight, and takes an empty stack for idleness. */
static void add_sample(struct writer *writer, uint32_t number)
{
    struct sample sample = profile_sample(writer->view->profile, number);
    int64_t value = sample.values[writer->view->type];
    if (value <= 0)
        return;
    if (writer->total == 0)
        open_profile(writer);
    g_string_append(writer->text, writer->total ? ",[" : "[");
    if (sample.location_count == 0)
        g_string_append(writer->text, frame_number(writer, function_table_count(writer->functions)));
    const uint32_t *functions = function_table_numbers(writer->functions, 0);
    for (size_t depth = sample.location_count; depth-- > 0;) {
        g_string_append(writer->text, frame_number(writer, functions[sample.locations[depth]]));
        if (depth > 0)
            g_string_append_c(writer->text, ',');
    }
    g_string_append_c(writer->text, ']');
    g_string_append_printf(writer->weights, "%s%" PRId64, writer->total ? "," : "", value);
    writer->total += value;
}

static void close_profile(struct writer *writer, const char *name)
{
    const char *unit = profile_type_unit(writer->view->profile, writer->view->type);
    g_string_append_printf(writer->text,
                           "],\"weights\":[%s],\"type\":\"sampled\",\"unit\":\"%s\",\"startValue\":0,"
                           "\"endValue\":%" PRId64 ",\"name\":",
                           writer->weights->str, nanoseconds_in(unit) > 0 || strcmp(unit, "bytes") == 0 ? unit : "none",
                           writer->total);
    json_append(writer->text, json_string(name));
    g_string_append_c(writer->text, '}');
    g_string_truncate(writer->weights, 0);
    writer->total = 0;
}

/* Gives the number of the heaviest. */
static uint32_t add_threads(struct writer *writer)
{
    g_autoptr(GArray) tracks = tracks_of(writer->view->profile);
    uint32_t heaviest = 0;
    int64_t most = 0;
    for (guint index = 0; index < tracks->len; index++) {
        const struct track *track = &g_array_index(tracks, struct track, index);
        for (guint at = 0; at < track->samples->len; at++)
            add_sample(writer, g_array_index(track->samples, struct track_sample, at).number);
        if (writer->total == 0)
            continue;
        heaviest = writer->total > most ? writer->profiles - 1 : heaviest;
        most = MAX(most, writer->total);
        g_autofree char *name = g_strconcat(track_title(track), track->pid[0] ? ", pid " : "", track->pid, NULL);
        close_profile(writer, name);
    }
    return heaviest;
}

GBytes *speedscope_encode(const struct view *view)
{
    const char *type = profile_type_name(view->profile, view->type);
    g_autoptr(FunctionTable) functions = function_table_new(&view->profile, 1);
    g_autoptr(GPtrArray) numbers = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(numbers, (gint)function_table_count(functions) + 1);
    g_autoptr(GString) weights = g_string_new(NULL);
    GString *text = g_string_new("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"rbprof-bpf\",\"profiles\":[");
    struct writer writer = {view, text, json_array(), functions, (char **)numbers->pdata, weights, 0, 0};

    uint32_t active = tracks_have_times(view->profile, view->type) ? add_threads(&writer) : 0;
    if (writer.profiles == 0) {
        for (uint32_t number = 0; number < profile_sample_count(view->profile); number++)
            add_sample(&writer, number);
        if (writer.profiles == 0)
            open_profile(&writer);
        close_profile(&writer, type);
    }
    g_string_append_printf(text, "],\"activeProfileIndex\":%u,\"name\":", active);
    g_autofree char *filter = profile_filter_note(view->profile);
    json_append(text, json_sprintf("%s%s%s", type, filter ? ", " : "", filter ? filter : ""));
    json_append(g_string_append(text, ",\"shared\":"), json_pack("{so}", "frames", writer.frames));
    return g_string_free_to_bytes(g_string_append(text, "}\n"));
}
