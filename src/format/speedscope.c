/* speedscope's format, for one sample type. With times, each thread is a profile of its own, in their order; without,
 * one profile has every sample. The stacks are written as text: as Jansson's values they would take ten times the
 * room. */
#include "format/format.h"
#include "format/table.h"
#include "profile/provenance.h"
#include "profile/tracks.h"
#include "util/json.h"

#include <inttypes.h>
#include <string.h>

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct writer {
    const struct view *view;
    GString *text;
    json_t *frames;
    GHashTable *by_name;  /* a name and a file → the frame's number, as text */
    const char **numbers; /* those, by location; NULL until it is needed */
    GString *weights;     /* these two are of the profile that is being written */
    int64_t total;
    uint32_t profiles;
};

static const char *frame_number(struct writer *writer, const char *name, const char *file, int32_t line)
{
    char *key = g_strdup_printf("%zu %s%s", strlen(name), name, file);
    char *number = g_hash_table_lookup(writer->by_name, key);
    if (number) {
        g_free(key);
        return number;
    }
    number = g_strdup_printf("%zu", json_array_size(writer->frames));
    g_hash_table_insert(writer->by_name, key, number);
    json_array_append_new(writer->frames, json_pack("{ss ss* so*}", "name", name, "file", file[0] ? file : NULL, "line",
                                                    line > 0 ? json_integer(line) : NULL));
    return number;
}

static const char *frame_at(struct writer *writer, uint32_t location)
{
    const struct profile *profile = writer->view->profile;
    if (!writer->numbers[location]) {
        const struct function *function = profile_function_at(profile, location);
        writer->numbers[location] = frame_number(writer, profile_string(profile, function->name),
                                                 provenance_own_file(profile, function), function->first_line);
    }
    return writer->numbers[location];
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
        g_string_append(writer->text, frame_number(writer, FRAME_NO_STACK, "", 0));
    for (size_t depth = sample.location_count; depth-- > 0;) {
        g_string_append(writer->text, frame_at(writer, sample.locations[depth]));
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
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree const char **numbers = g_new0(const char *, profile_location_count(view->profile));
    g_autoptr(GString) weights = g_string_new(NULL);
    GString *text = g_string_new("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"rbprof-bpf\",\"profiles\":[");
    struct writer writer = {view, text, json_array(), by_name, numbers, weights, 0, 0};

    uint32_t active = tracks_have_times(view->profile, view->type) ? add_threads(&writer) : 0;
    if (writer.profiles == 0) {
        for (uint32_t number = 0; number < profile_sample_count(view->profile); number++)
            add_sample(&writer, number);
        if (writer.profiles == 0)
            open_profile(&writer);
        close_profile(&writer, type);
    }
    g_string_append_printf(text, "],\"activeProfileIndex\":%u,\"name\":", active);
    json_append(text, json_string(type));
    json_append(g_string_append(text, ",\"shared\":"), json_pack("{so}", "frames", writer.frames));
    return g_string_free_to_bytes(g_string_append(text, "}\n"));
}
