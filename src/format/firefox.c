/* The Firefox Profiler's processed format, which unlike Gecko's has weights. The profiler upgrades a file of an older
 * version as it loads it, so this one need not follow its releases.
 *
 * Each thread has tables, which are objects of columns with a `length`. A column is kept as text: as Jansson's values
 * it would take ten times the room. */
#include "format/amounts.h"
#include "format/format.h"
#include "format/stack_tree.h"
#include "profile/analysis/tracks.h"
#include "profile/comments.h"
#include "profile/function_table.h"
#include "profile/labels.h"
#include "util/clock.h"
#include "util/json.h"

#include <string.h>

#define STATE_MARKER "State"
#define GC_MARKER "RubyGC" /* GCMinor and GCMajor would be read as SpiderMonkey's */
#define GAP_NAME "(no samples)"

/* Beside the numbers of the profile's locations. */
#define GAP_LOCATION UINT32_MAX
#define NO_STACK_LOCATION (UINT32_MAX - 1)

enum {
    PROCESSED_VERSION = 56,
    GECKO_VERSION = 31,
    PHASE_INTERVAL = 1,
    MAX_COLUMNS = 9,
    VALUE_BYTES = 16, /* that a value of a table takes beside its text, while the table is built */
};

/* Those of code are the values of enum provenance, and those of waits follow. */
enum category {
    CATEGORY_NO_WAIT = PROVENANCE_APP,
    CATEGORY_IDLE = PROVENANCE_NONE + 5,
};

static const struct {
    const char *name;
    const char *colour;
    const char *states[2];
} CATEGORIES[] = {
    [PROVENANCE_APP] = {"App", "yellow", {NULL}},
    [PROVENANCE_GEM] = {"Gem", "green", {NULL}},
    [PROVENANCE_CORE] = {"Ruby", "lightblue", {NULL}},
    [PROVENANCE_GC] = {"GC", "orange", {NULL}},
    [PROVENANCE_NONE] = {"Other", "grey", {STATE_TEXT_UNKNOWN}},
    {"Waiting for the GVL", "red", {STATE_TEXT_WAITING_FOR_GVL}},
    {"Waiting for a CPU", "magenta", {STATE_TEXT_WAITING_FOR_CPU}},
    {"Blocked", "brown", {STATE_TEXT_BLOCKED}},
    {"Network and disk", "purple", {STATE_TEXT_NETWORK, STATE_TEXT_DISK}},
    [CATEGORY_IDLE] = {"Idle", "transparent", {STATE_TEXT_SLEEPING, STATE_TEXT_WAITING}},
};

enum table {
    SAMPLES,
    FUNCTIONS,
    FRAMES,
    STACKS,
    MARKERS,
};

static const struct {
    const char *name;
    const char *columns[MAX_COLUMNS + 1];
} TABLES[] = {
    [SAMPLES] = {"samples", {"stack", "time", "weight"}},
    [FUNCTIONS] = {"funcTable",
                   {"name", "fileName", "lineNumber", "columnNumber", "isJS", "relevantForJS", "resource"}},
    [FRAMES] = {"frameTable",
                {"func", "line", "category", "subcategory", "column", "address", "inlineDepth", "nativeSymbol",
                 "innerWindowID"}},
    [STACKS] = {"stackTable", {"frame", "prefix"}},
    [MARKERS] = {"markers", {"name", "startTime", "endTime", "phase", "category", "data"}},
    {"resourceTable", {"lib", "name", "host", "type"}}, /* these two must be there, and stay empty */
    {"nativeSymbols", {"libIndex", "address", "name", "functionSize"}},
};

/* What the threads share. */
struct file {
    const struct view *view;
    struct interner *strings;
    int64_t origin_ns;  /* its times are milliseconds from this */
    double interval_ms; /* between CPU samples */
    struct function_table *functions;
    uint32_t *function_strings; /* two for each function, its label and its file; 0, the empty one, until needed */
    size_t bytes;               /* so far */
};

struct marker {
    const char *name; /* NULL for none */
    int category;
    double start_ms;
    double end_ms;
    json_t *data;
};

struct thread {
    struct file *file;
    struct interner *function_rows; /* by function */
    struct interner *frame_rows;    /* by location and category */
    struct stack_tree *tree;        /* a node's row of STACKS is its number less 1 */
    GString *columns[G_N_ELEMENTS(TABLES)][MAX_COLUMNS];
    size_t lengths[G_N_ELEMENTS(TABLES)];
    double end_ms;         /* of the last sample */
    struct marker running; /* the stretch on the CPU that the next sample may extend */
};

static bool is_full(const struct file *file)
{
    return file->bytes > format_limit(file->view->profile);
}

static double time_ms_of(const struct file *file, int64_t time_ns)
{
    return (double)MAX(time_ns - file->origin_ns, 0) / MILLISECOND_NS;
}

/* 0 unless the type is one of time. */
static double milliseconds_in(const struct file *file, uint32_t type, int64_t value)
{
    return (double)value * nanoseconds_in(profile_type_unit(file->view->profile, type)) / MILLISECOND_NS;
}

static const char *label_or_null(const struct file *file, const struct sample *sample, const char *key)
{
    const struct label *label = profile_find_label(file->view->profile, sample, key);
    return label && label->text ? profile_string(file->view->profile, label->text) : NULL;
}

static json_t *line_or_null(int32_t line)
{
    return line > 0 ? json_integer(line) : json_null();
}

static int category_of_state(const char *state)
{
    for (int category = 0; state && category < (int)G_N_ELEMENTS(CATEGORIES); category++)
        if (g_strcmp0(state, CATEGORIES[category].states[0]) == 0 ||
            g_strcmp0(state, CATEGORIES[category].states[1]) == 0)
            return category;
    return CATEGORY_NO_WAIT;
}

/* Takes an array, with a value for each column. */
static void add_row(struct thread *thread, enum table table, json_t *row)
{
    for (size_t index = 0; index < json_array_size(row); index++) {
        GString **column = &thread->columns[table][index];
        size_t before = *column ? (*column)->len : 0;
        *column = *column ? g_string_append_c(*column, ',') : g_string_new(NULL);
        json_append(*column, json_incref(json_array_get(row, index)));
        thread->file->bytes += (*column)->len - before + VALUE_BYTES;
    }
    thread->lengths[table]++;
    json_decref(row);
}

/* `number` is a function's, or one of the two locations that are none. */
static uint32_t function_row(struct thread *thread, uint32_t number)
{
    const struct file *file = thread->file;
    uint32_t row = interner_add(thread->function_rows, &number, sizeof(number));
    if (row < thread->lengths[FUNCTIONS])
        return row;
    const struct function_info placeholder = {.label = number == GAP_LOCATION ? GAP_NAME : FRAME_NO_STACK, .file = ""};
    bool real = number < NO_STACK_LOCATION;
    const struct function_info *function = real ? function_table_get(file->functions, number) : &placeholder;
    uint32_t *strings = real ? &file->function_strings[2 * (size_t)number] : (uint32_t[2]){0};
    if (!strings[0]) {
        strings[0] = interner_add_text(file->strings, function->label);
        strings[1] = interner_add_text(file->strings, function->file);
    }
    add_row(thread, FUNCTIONS,
            json_pack("[I o o n b b i]", (json_int_t)strings[0], strings[1] ? json_integer(strings[1]) : json_null(),
                      line_or_null(function->first_line), false, false, -1));
    return row;
}

/* A frame that is no wait has the category of its code. */
static uint32_t frame_row(struct thread *thread, uint32_t location, int wait)
{
    const struct file *file = thread->file;
    uint32_t row = interner_add(thread->frame_rows, (uint32_t[]){location, (uint32_t)wait}, 2 * sizeof(uint32_t));
    if (row < thread->lengths[FRAMES])
        return row;
    bool real = location < NO_STACK_LOCATION;
    uint32_t function = real ? function_table_numbers(file->functions, 0)[location] : location;
    int32_t line = real ? profile_location(file->view->profile, location)->line : 0;
    enum provenance code = real ? function_table_get(file->functions, function)->provenance : PROVENANCE_NONE;
    add_row(thread, FRAMES,
            json_pack("[I o i i n i i n n]", (json_int_t)function_row(thread, function), line_or_null(line),
                      wait == CATEGORY_NO_WAIT ? (int)code : wait, 0, -1, 0));
    return row;
}

static uint32_t stack_node(struct thread *thread, uint32_t prefix, uint32_t location, int wait)
{
    uint32_t frame = frame_row(thread, location, wait);
    uint32_t node = stack_tree_child(thread->tree, prefix, frame);
    if (node > thread->lengths[STACKS])
        add_row(
            thread, STACKS,
            json_pack("[I o]", (json_int_t)frame, prefix == STACK_TREE_ROOT ? json_null() : json_integer(prefix - 1)));
    return node;
}

/* A thread's track takes its colour from the leaf, so that is where the state goes. */
static uint32_t stack_of(struct thread *thread, const struct sample *sample)
{
    int wait = category_of_state(label_or_null(thread->file, sample, LABEL_STATE));
    uint32_t stack = STACK_TREE_ROOT;
    for (size_t depth = sample->location_count; depth-- > 1;)
        stack = stack_node(thread, stack, sample->locations[depth], CATEGORY_NO_WAIT);
    return stack_node(thread, stack, sample->location_count ? sample->locations[0] : NO_STACK_LOCATION, wait);
}

/* From where the last one ended. The profiler draws a sample up to its neighbours, whatever its weight, so a long one
 * is marked again near its end by one that weighs nothing. */
static void add_span(struct thread *thread, uint32_t stack, double end_ms, double weight)
{
    double interval_ms = thread->file->interval_ms;
    add_row(thread, SAMPLES, json_pack("[I f f]", (json_int_t)stack - 1, thread->end_ms, weight));
    if (end_ms - thread->end_ms > 2 * interval_ms)
        add_row(thread, SAMPLES, json_pack("[I f i]", (json_int_t)stack - 1, end_ms - interval_ms, 0));
    thread->end_ms = MAX(thread->end_ms, end_ms);
}

/* A gap before it is filled with no weight. Samples without a time are laid end to end, after the others. */
static void add_sample(struct thread *thread, const struct track_sample *timed)
{
    const struct file *file = thread->file;
    struct sample sample = profile_sample(file->view->profile, timed->number);
    int64_t value = sample.values[file->view->type];
    if (value <= 0)
        return;
    double time_ms = milliseconds_in(file, file->view->type, value);
    double length_ms = time_ms > 0 ? time_ms : file->interval_ms;
    double end_ms = timed->end_ns == NO_TIME ? thread->end_ms + length_ms : time_ms_of(file, timed->end_ns);
    if (end_ms - length_ms - thread->end_ms > file->interval_ms / 2)
        add_span(thread, stack_node(thread, STACK_TREE_ROOT, GAP_LOCATION, CATEGORY_IDLE), end_ms - length_ms, 0);
    add_span(thread, stack_of(thread, &sample), end_ms, time_ms > 0 ? time_ms : (double)value);
}

static const char *weight_type(const struct file *file)
{
    if (milliseconds_in(file, file->view->type, 1) > 0)
        return "tracing-ms";
    return strcmp(profile_type_unit(file->view->profile, file->view->type), "bytes") == 0 ? "bytes" : "samples";
}

static void add_marker(struct thread *thread, struct marker marker)
{
    if (marker.name)
        add_row(thread, MARKERS,
                json_pack("[I f f i i o]", (json_int_t)interner_add_text(thread->file->strings, marker.name),
                          marker.start_ms, marker.end_ms, PHASE_INTERVAL, marker.category, marker.data));
}

/* Each wait has a marker, and the samples of one stretch on the CPU share one. */
static void add_state(struct thread *thread, const struct sample *sample, struct marker marker)
{
    const struct file *file = thread->file;
    struct marker *running = &thread->running;
    bool runs = marker.category == CATEGORY_NO_WAIT;
    if (runs && g_strcmp0(running->name, marker.name) == 0 &&
        marker.start_ms - running->end_ms < file->interval_ms / 2) {
        running->end_ms = marker.end_ms;
        return;
    }
    add_marker(thread, *running);
    *running = (struct marker){0};
    const uint32_t *functions = function_table_numbers(file->functions, 0);
    const char *method = !runs && sample->location_count > 0
                             ? function_table_get(file->functions, functions[sample->locations[0]])->label
                             : NULL;
    marker.data = json_pack("{ss ss* ss*}", "type", STATE_MARKER, "method", method, "holder",
                            label_or_null(file, sample, LABEL_GVL_HOLDER));
    if (runs)
        *running = marker;
    else
        add_marker(thread, marker);
}

static double start_of(const struct file *file, const struct sample *sample, int type, double end_ms)
{
    return MAX(end_ms - milliseconds_in(file, (uint32_t)type, sample->values[type]), 0);
}

/* A thread's states and pauses for GC, whichever sample type is shown. */
static void add_markers(struct thread *thread, const struct track *track)
{
    const struct file *file = thread->file;
    const struct profile *profile = file->view->profile;
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    int pauses = profile_find_type(profile, TYPE_TIMELINE);
    for (guint index = 0; index < track->samples->len && !is_full(file); index++) {
        const struct track_sample *timed = &g_array_index(track->samples, struct track_sample, index);
        if (timed->end_ns == NO_TIME)
            break;
        struct sample sample = profile_sample(profile, timed->number);
        double end_ms = time_ms_of(file, timed->end_ns);
        const char *state = label_or_null(file, &sample, LABEL_STATE);
        if (state && wall >= 0 && sample.values[wall] > 0)
            add_state(
                thread, &sample,
                (struct marker){state, category_of_state(state), start_of(file, &sample, wall, end_ms), end_ms, NULL});
        if (pauses < 0 || sample.values[pauses] <= 0 ||
            g_strcmp0(label_or_null(file, &sample, LABEL_EVENT), EVENT_GC) != 0)
            continue;
        json_t *data = json_pack(
            "{ss ss* ss* ss*}", "type", GC_MARKER, "kind", label_or_null(file, &sample, LABEL_GC_TYPE), "trigger",
            label_or_null(file, &sample, LABEL_GC_CAUSE), "reason", label_or_null(file, &sample, LABEL_GC_REASON));
        add_marker(thread, (struct marker){"GC", PROVENANCE_GC, start_of(file, &sample, pauses, end_ms), end_ms, data});
    }
    add_marker(thread, thread->running);
}

/* As a further member of the thread's object. It frees the columns. */
static void write_table(struct thread *thread, size_t table, GString *text)
{
    g_string_append_printf(text, ",\"%s\":{", TABLES[table].name);
    for (size_t index = 0; TABLES[table].columns[index]; index++) {
        g_autoptr(GString) column = thread->columns[table][index];
        g_string_append_printf(text, "\"%s\":[", TABLES[table].columns[index]);
        g_string_append(g_string_append(text, column && !is_full(thread->file) ? column->str : ""), "],");
    }
    g_string_append_printf(text, "\"length\":%zu", thread->lengths[table]);
    if (table == SAMPLES)
        g_string_append_printf(text, ",\"weightType\":\"%s\"", weight_type(thread->file));
    g_string_append_c(text, '}');
}

static void add_thread(struct file *file, const struct track *track, guint index, GString *text)
{
    g_autoptr(Interner) function_rows = interner_new();
    g_autoptr(Interner) frame_rows = interner_new();
    g_autoptr(StackTree) tree = stack_tree_new();
    struct thread thread = {.file = file, .function_rows = function_rows, .frame_rows = frame_rows, .tree = tree};
    for (guint at = 0; at < track->samples->len && !is_full(file); at++)
        add_sample(&thread, &g_array_index(track->samples, struct track_sample, at));
    add_markers(&thread, track);

    json_t *header = json_pack("{ss sb ss ss so ss si sn si sn s[] sb}", "name", track_title(track), "isMainThread",
                               strcmp(track->thread_name, "main") == 0, "processName", track->process_name, "pid",
                               track->pid[0] ? track->pid : "0", "tid",
                               track->thread_id[0] ? json_string(track->thread_id) : json_integer(index), "processType",
                               "default", "processStartupTime", 0, "processShutdownTime", "registerTime", 0,
                               "unregisterTime", "pausedRanges", "showMarkersInTimeline", true);
    json_append(text, header);
    g_string_truncate(text, text->len - strlen("}"));
    for (size_t table = 0; table < G_N_ELEMENTS(TABLES); table++)
        write_table(&thread, table, text);
    g_string_append_c(text, '}');
    file->bytes = MAX(file->bytes, text->len);
}

static json_t *categories(void)
{
    json_t *list = json_array();
    for (size_t index = 0; index < G_N_ELEMENTS(CATEGORIES); index++)
        json_array_append_new(list, json_pack("{ss ss s[s]}", "name", CATEGORIES[index].name, "color",
                                              CATEGORIES[index].colour, "subcategories", "Other"));
    return list;
}

static json_t *field(const char *key, const char *label)
{
    return json_pack("{ss ss ss sb}", "key", key, "label", label, "format", "string", "searchable", true);
}

static json_t *marker_schema(void)
{
    return json_pack("[{ss ss s[s s] s[o o]} {ss ss ss s[s s s] s[o o o]}]", "name", STATE_MARKER, "tableLabel",
                     "{marker.data.method}", "display", "marker-chart", "marker-table", "fields",
                     field("method", "Method"), field("holder", "GVL holder"), "name", GC_MARKER, "chartLabel",
                     "{marker.data.kind}", "tableLabel", "{marker.data.kind}, by {marker.data.trigger}", "display",
                     "marker-chart", "marker-table", "timeline-overview", "fields", field("kind", "Type"),
                     field("trigger", "Cause"), field("reason", "Reason"));
}

static json_t *meta_of(const struct file *file)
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
                     "markerSchema", marker_schema());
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
    g_autoptr(Interner) strings = interner_new();
    interner_add_text(strings, "");
    struct file file = {
        view, strings, origin_of(view->profile, tracks), interval_of(view->profile), functions, function_strings, 0};
    GString *text = g_string_new("{\"meta\":");
    json_append(text, meta_of(&file));
    g_string_append(text, ",\"libs\":[],\"threads\":[");
    for (guint index = 0; index < tracks->len && !is_full(&file); index++)
        add_thread(&file, &g_array_index(tracks, struct track, index), index, g_string_append(text, index ? "," : ""));

    json_t *texts = json_array();
    for (uint32_t number = 0; number < interner_count(strings); number++)
        json_array_append_new(texts, json_string(interner_get(strings, number, NULL)));
    json_append(g_string_append(text, "],\"shared\":"), json_pack("{so}", "stringArray", texts));
    return format_finish(g_string_append(text, "}\n"), is_full(&file) ? 0 : SIZE_MAX);
}
