#include "format/firefox/firefox.h"
#include "profile/labels.h"

#define STATE_MARKER "State"
#define GC_MARKER "RubyGC" /* the profiler has its own ideas of GCMinor and GCMajor */

enum {
    PHASE_INTERVAL = 1
};

struct marker {
    const char *name;
    enum firefox_category category;
    double start_ms;
    double end_ms;
    json_t *data;
};

static json_t *field(const char *key, const char *label)
{
    return json_pack("{ss ss ss sb}", "key", key, "label", label, "format", "string", "searchable", true);
}

json_t *firefox_marker_schema(void)
{
    return json_pack("[{ss ss s[s s] s[o o]} {ss ss ss s[s s s] s[o o o]}]", "name", STATE_MARKER, "tableLabel",
                     "{marker.data.method}", "display", "marker-chart", "marker-table", "fields",
                     field("method", "Method"), field("holder", "GVL holder"), "name", GC_MARKER, "chartLabel",
                     "{marker.data.kind}", "tableLabel", "{marker.data.kind}, by {marker.data.trigger}", "display",
                     "marker-chart", "marker-table", "timeline-overview", "fields", field("kind", "Type"),
                     field("trigger", "Cause"), field("reason", "Reason"));
}

static void add_marker(const struct firefox_file *file, struct firefox_table *markers, struct marker marker)
{
    if (marker.name)
        firefox_table_add(markers, json_pack("[I f f i i o]", firefox_string(file, marker.name), marker.start_ms,
                                             marker.end_ms, PHASE_INTERVAL, (int)marker.category, marker.data));
}

static double start_of(const struct firefox_file *file, const struct sample *sample, int type, double end_ms)
{
    return MAX(end_ms - firefox_milliseconds(file, (uint32_t)type, sample->values[type]), 0);
}

/* Each wait has a marker, and the samples of one stretch on the CPU share `running`. */
static void add_state(const struct firefox_file *file, struct firefox_table *markers, const struct sample *sample,
                      struct marker marker, struct marker *running)
{
    bool runs = marker.category == CATEGORY_APP;
    if (runs && g_strcmp0(running->name, marker.name) == 0 &&
        marker.start_ms - running->end_ms < file->interval_ms / 2) {
        running->end_ms = marker.end_ms;
        return;
    }
    add_marker(file, markers, *running);
    *running = (struct marker){0};
    const char *method =
        !runs && sample->location_count > 0
            ? function_table_get(file->functions, function_table_numbers(file->functions, 0)[sample->locations[0]])
                  ->label
            : NULL;
    marker.data = json_pack("{ss ss* ss*}", "type", STATE_MARKER, "method", method, "holder",
                            firefox_label(file, sample, LABEL_GVL_HOLDER));
    if (runs)
        *running = marker;
    else
        add_marker(file, markers, marker);
}

static json_t *gc_data(const struct firefox_file *file, const struct sample *sample)
{
    return json_pack("{ss ss* ss* ss*}", "type", GC_MARKER, "kind", firefox_label(file, sample, LABEL_GC_TYPE),
                     "trigger", firefox_label(file, sample, LABEL_GC_CAUSE), "reason",
                     firefox_label(file, sample, LABEL_GC_REASON));
}

struct firefox_table *firefox_markers(struct firefox_file *file, const struct track *track)
{
    const struct profile *profile = file->view->profile;
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    int pauses = profile_find_type(profile, TYPE_TIMELINE);
    struct firefox_table *markers = firefox_table_new(file, "name startTime endTime phase category data");
    struct marker running = {0};
    for (guint index = 0; index < track->samples->len && !firefox_is_full(file); index++) {
        const struct track_sample *timed = &g_array_index(track->samples, struct track_sample, index);
        if (timed->end_ns == NO_TIME)
            break;
        struct sample sample = profile_sample(profile, timed->number);
        double end_ms = firefox_time(file, timed->end_ns);
        const char *state = firefox_label(file, &sample, LABEL_STATE);
        if (state && wall >= 0 && sample.values[wall] > 0)
            add_state(file, markers, &sample,
                      (struct marker){state, firefox_category_of_state(state), start_of(file, &sample, wall, end_ms),
                                      end_ms, NULL},
                      &running);
        if (pauses >= 0 && sample.values[pauses] > 0 &&
            g_strcmp0(firefox_label(file, &sample, LABEL_EVENT), EVENT_GC) == 0)
            add_marker(file, markers,
                       (struct marker){"GC", CATEGORY_GC, start_of(file, &sample, pauses, end_ms), end_ms,
                                       gc_data(file, &sample)});
    }
    add_marker(file, markers, running);
    return markers;
}
