/* The Firefox Profiler's processed format, which unlike Gecko's has weights. The profiler upgrades a file of an older
 * version as it loads it, so this one need not follow its releases. */
#include "format/firefox/firefox.h"

#include "format/table.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <string.h>

enum {
    PROCESSED_VERSION = 56,
    GECKO_VERSION = 31,
    VALUE_BYTES = 16, /* that a value of a table takes beside its text, while the table is built */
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

struct firefox_table {
    struct firefox_file *file;
    GPtrArray *columns; /* of GString */
    size_t length;
};

struct firefox_table *firefox_table_new(struct firefox_file *file, const char *columns)
{
    struct firefox_table *table = g_new(struct firefox_table, 1);
    *table = (struct firefox_table){file, g_ptr_array_new(), 0};
    g_auto(GStrv) names = g_strsplit(columns, " ", -1);
    for (char **name = names; *name; name++)
        g_ptr_array_add(table->columns, g_string_append(g_string_append(g_string_new("\""), *name), "\":["));
    return table;
}

void firefox_table_add(struct firefox_table *table, json_t *row)
{
    for (guint index = 0; index < table->columns->len; index++) {
        GString *column = table->columns->pdata[index];
        size_t before = column->len;
        json_append(g_string_append(column, table->length ? "," : ""), json_incref(json_array_get(row, index)));
        table->file->bytes += column->len - before + VALUE_BYTES;
    }
    table->length++;
    json_decref(row);
}

void firefox_table_write(struct firefox_table *table, const char *name, const char *members, GString *text)
{
    g_string_append_printf(text, ",\"%s\":{", name);
    for (guint index = 0; index < table->columns->len; index++) {
        GString *column = table->columns->pdata[index];
        if (!firefox_is_full(table->file))
            g_string_append(g_string_append_len(text, column->str, (gssize)column->len), "],");
        g_string_free(column, TRUE);
    }
    g_string_append_printf(text, "\"length\":%zu%s}", table->length, members);
    g_ptr_array_unref(table->columns);
    g_free(table);
}

bool firefox_is_full(const struct firefox_file *file)
{
    return file->bytes > format_limit(file->view->profile);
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

static void add_thread(struct firefox_file *file, const struct track *track, guint index, GString *text)
{
    json_t *thread = json_pack("{ss sb ss ss so ss si sn si sn s[] sb}", "name", track_title(track), "isMainThread",
                               strcmp(track->thread_name, "main") == 0, "processName", track->process_name, "pid",
                               track->pid[0] ? track->pid : "0", "tid",
                               track->thread_id[0] ? json_string(track->thread_id) : json_integer(index), "processType",
                               "default", "processStartupTime", 0, "processShutdownTime", "registerTime", 0,
                               "unregisterTime", "pausedRanges", "showMarkersInTimeline", true);
    json_append(text, thread);
    firefox_add_samples(file, track, g_string_truncate(text, text->len - strlen("}")));
    firefox_table_write(firefox_markers(file, track), "markers", "", text);
    firefox_table_write(firefox_table_new(file, "lib name host type"), "resourceTable", "", text);
    firefox_table_write(firefox_table_new(file, "libIndex address name functionSize"), "nativeSymbols", "", text);
    g_string_append_c(text, '}');
    file->bytes = MAX(file->bytes, text->len);
}

static json_t *meta_of(const struct firefox_file *file)
{
    const struct view *view = file->view;
    g_autofree char *filter = profile_filter_note(view->profile);
    json_t *title = json_sprintf("rbprof-bpf: %s%s%s%s", profile_type_name(view->profile, view->type),
                                 tracks_have_times(view->profile, view->type) ? "" : ", not in order of time",
                                 filter ? ", " : "", filter ? filter : "");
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

GBytes *firefox_encode(const struct view *view)
{
    g_autoptr(GArray) tracks = tracks_of(view->profile);
    g_autoptr(FunctionTable) functions = function_table_new(&view->profile, 1);
    g_autofree uint32_t *function_strings = g_new0(uint32_t, 2 * (size_t)function_table_count(functions));
    struct firefox_file file = {
        view, interner_new(), origin_of(view->profile, tracks), interval_of(view->profile), functions, function_strings,
        0};
    firefox_string(&file, "");
    GString *text = g_string_new("{\"meta\":");
    json_append(text, meta_of(&file));
    g_string_append(text, ",\"libs\":[],\"threads\":[");
    for (guint index = 0; index < tracks->len && !firefox_is_full(&file); index++)
        add_thread(&file, &g_array_index(tracks, struct track, index), index, g_string_append(text, index ? "," : ""));

    json_t *strings = json_array();
    for (uint32_t number = 0; number < interner_count(file.strings); number++)
        json_array_append_new(strings, json_string(interner_get(file.strings, number, NULL)));
    interner_free(file.strings);
    json_append(g_string_append(text, "],\"shared\":"), json_pack("{so}", "stringArray", strings));
    return format_finish(g_string_append(text, "}\n"), firefox_is_full(&file) ? 0 : SIZE_MAX);
}
