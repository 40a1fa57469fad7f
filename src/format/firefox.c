/* The Firefox Profiler's processed format, which unlike Gecko's has weights. The profiler upgrades a file of an older
 * version as it loads it, so this one need not follow its releases. */
#include "format/firefox.h"

#include "format/table.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <string.h>

enum {
    PROCESSED_VERSION = 56,
    GECKO_VERSION = 31,
};

static const struct {
    const char *name;
    const char *colour;
    const char *states[2];
} CATEGORIES[CATEGORY_COUNT] = {
    [CATEGORY_APP] = {"App", "yellow", {NULL}},
    [CATEGORY_GEM] = {"Gem", "green", {NULL}},
    [CATEGORY_CORE] = {"Ruby", "lightblue", {NULL}},
    [CATEGORY_GC] = {"GC", "orange", {NULL}},
    [CATEGORY_OTHER] = {"Other", "grey", {STATE_TEXT_UNKNOWN}},
    [CATEGORY_GVL] = {"Waiting for the GVL", "red", {STATE_TEXT_WAITING_FOR_GVL}},
    [CATEGORY_RUN_QUEUE] = {"Waiting for a CPU", "magenta", {STATE_TEXT_WAITING_FOR_CPU}},
    [CATEGORY_BLOCKED] = {"Blocked", "brown", {STATE_TEXT_BLOCKED}},
    [CATEGORY_IO] = {"Network and disk", "purple", {STATE_TEXT_NETWORK, STATE_TEXT_DISK}},
    [CATEGORY_IDLE] = {"Idle", "transparent", {STATE_TEXT_SLEEPING, STATE_TEXT_WAITING}},
};

static json_t *categories(void)
{
    json_t *list = json_array();
    for (size_t index = 0; index < CATEGORY_COUNT; index++)
        json_array_append_new(list, json_pack("{ss ss s[s]}", "name", CATEGORIES[index].name, "color",
                                              CATEGORIES[index].colour, "subcategories", "Other"));
    return list;
}

enum firefox_category firefox_category_of_state(const char *state)
{
    for (enum firefox_category category = 0; state && category < CATEGORY_COUNT; category++)
        if (g_strcmp0(state, CATEGORIES[category].states[0]) == 0 ||
            g_strcmp0(state, CATEGORIES[category].states[1]) == 0)
            return category;
    return CATEGORY_APP;
}

json_t *firefox_table_new(const char *columns)
{
    json_t *table = json_object();
    g_auto(GStrv) names = g_strsplit(columns, " ", -1);
    for (char **name = names; *name; name++)
        json_object_set_new(table, *name, json_array());
    json_object_set_new(table, "length", json_integer(0));
    return table;
}

/* Jansson keeps an object's keys in the order in which they were set. */
void firefox_table_add(json_t *table, json_t *row)
{
    void *column = json_object_iter(table);
    for (size_t index = 0; index < json_array_size(row); index++, column = json_object_iter_next(table, column))
        json_array_append(json_object_iter_value(column), json_array_get(row, index));
    json_t *length = json_object_iter_value(column);
    json_integer_set(length, json_integer_value(length) + 1);
    json_decref(row);
}

json_int_t firefox_string(const struct firefox_file *file, const char *text)
{
    return interner_add(file->strings, text, strlen(text));
}

double firefox_time(const struct firefox_file *file, int64_t time_ns)
{
    return (double)MAX(time_ns - file->origin_ns, 0) / MILLISECOND_NS;
}

double firefox_milliseconds(const struct firefox_file *file, uint32_t type, int64_t value)
{
    return (double)value * nanoseconds_in(profile_type_unit(file->view->profile, type)) / MILLISECOND_NS;
}

const char *firefox_label(const struct firefox_file *file, const struct sample *sample, const char *key)
{
    const struct label *label = profile_find_label(file->view->profile, sample, key);
    return label && label->text ? profile_string(file->view->profile, label->text) : NULL;
}

static json_t *thread_of(const struct firefox_file *file, const struct track *track, guint index)
{
    json_t *thread = json_pack("{ss sb ss ss so ss si sn si sn s[] sb}", "name", track_title(track), "isMainThread",
                               strcmp(track->thread_name, "main") == 0, "processName", track->process_name, "pid",
                               track->pid[0] ? track->pid : "0", "tid",
                               track->thread_id[0] ? json_string(track->thread_id) : json_integer(index), "processType",
                               "default", "processStartupTime", 0, "processShutdownTime", "registerTime", 0,
                               "unregisterTime", "pausedRanges", "showMarkersInTimeline", true);
    firefox_add_samples(file, track, thread);
    json_object_set_new(thread, "markers", firefox_markers(file, track));
    json_object_set_new(thread, "resourceTable", firefox_table_new("lib name host type"));
    json_object_set_new(thread, "nativeSymbols", firefox_table_new("libIndex address name functionSize"));
    return thread;
}

static json_t *meta_of(const struct firefox_file *file)
{
    const struct view *view = file->view;
    json_t *title = json_sprintf("rbprof-bpf: %s%s", profile_type_name(view->profile, view->type),
                                 tracks_have_times(view->profile, view->type) ? "" : ", not in order of time");
    return json_pack("{si si so ss* sf sf si si sb sb sb sb so so}", "preprocessedProfileVersion", PROCESSED_VERSION,
                     "version", GECKO_VERSION, "product", title, "device", comment_of(view->profile, "host"),
                     "startTime", (double)file->origin_ns / MILLISECOND_NS, "interval", file->interval_ms,
                     "processType", 0, "stackwalk", 0, "symbolicated", true, "symbolicationNotSupported", true,
                     "usesOnlyOneStackType", true, "sourceCodeIsNotOnSearchfox", true, "categories", categories(),
                     "markerSchema", firefox_marker_schema());
}

static int64_t origin_of(const struct profile *profile, const GArray *tracks)
{
    int64_t first_ns = NO_TIME;
    for (guint index = 0; index < tracks->len; index++) {
        const struct track *track = &g_array_index(tracks, struct track, index);
        first_ns = MIN(first_ns, g_array_index(track->samples, struct track_sample, 0).end_ns);
    }
    int64_t start_ns = profile_get_header(profile)->start_ns;
    return start_ns > 0 || first_ns == NO_TIME ? start_ns : first_ns;
}

static double interval_of(const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    double period_ns = (double)header->period * nanoseconds_in(profile_string(profile, header->period_type.unit));
    return period_ns > 1 ? period_ns / MILLISECOND_NS : 1;
}

/* A thread at a time, so that only one is held as Jansson's values. */
GBytes *firefox_encode(const struct view *view)
{
    g_autoptr(GArray) tracks = tracks_of(view->profile);
    struct firefox_file file = {view, interner_new(), origin_of(view->profile, tracks), interval_of(view->profile)};
    GString *text = g_string_new("{\"meta\":");
    json_append(text, meta_of(&file));
    g_string_append(text, ",\"libs\":[],\"threads\":[");
    for (guint index = 0; index < tracks->len; index++)
        json_append(g_string_append(text, index ? "," : ""),
                    thread_of(&file, &g_array_index(tracks, struct track, index), index));

    json_t *strings = json_array();
    for (uint32_t number = 0; number < interner_count(file.strings); number++)
        json_array_append_new(strings, json_string(interner_get(file.strings, number, NULL)));
    interner_free(file.strings);
    json_append(g_string_append(text, "],\"shared\":"), json_pack("{so}", "stringArray", strings));
    return g_string_free_to_bytes(g_string_append(text, "}\n"));
}
