#include "cli/analysis/selection.h"

#include "cli/analysis/agent_files.h"
#include "cli/analysis/reader.h"
#include "export/delivery/folder.h"
#include "format/amounts.h"
#include "format/html/periods.h"
#include "format/pprof/pprof.h"
#include "format/pprof/profile_files.h"
#include "options/values.h"
#include "profile/analysis/tracks.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/transform/checkouts.h"
#include "profile/transform/latencies.h"
#include "profile/transform/merge.h"
#include "profile/variance.h"
#include "util/clock.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <string.h>

#define LONGEST_REQUEST_NS ((int64_t)(600 * SECOND_NS)) /* how far beyond the time --slower-than seeks a duration */
#define EVERY_ACTIVITY (ACTIVITY_ANY | ACTIVITY_IDLE)

static const char *const SHORT_TYPES[][2] = {
    {"cpu", TYPE_CPU_TIME},      {"wall", TYPE_WALL_TIME},   {"alloc", TYPE_ALLOCATIONS}, {"heap", TYPE_LIVE_BYTES},
    {"heap", TYPE_LIVE_OBJECTS}, {"waits", TYPE_WAIT_COUNT}, {"rss", TYPE_RSS_GROWTH},    {"heap", TYPE_HEAP_BYTES},
};

static int find_type(const struct profile *profile, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    int type = profile_find_type(profile, name);
    type = type >= 0 ? type : profile_find_type(profile, lower);
    for (size_t index = 0; type < 0 && index < G_N_ELEMENTS(SHORT_TYPES); index++)
        if (strcmp(lower, SHORT_TYPES[index][0]) == 0)
            type = profile_find_type(profile, SHORT_TYPES[index][1]);
    return type;
}

bool parse_sample_type(const char *text, const struct profile *profile, uint32_t *type, GError **error)
{
    int found = text ? find_type(profile, text) : (int)profile_get_header(profile)->default_type;
    *type = (uint32_t)MAX(found, 0);
    if (found >= 0)
        return true;
    g_autoptr(GString) names = g_string_new(NULL);
    for (uint32_t other = 0; other < profile_types(profile)->len; other++)
        if (!type_is_variance(profile_type_name(profile, other)))
            g_string_append_printf(names, "%s%s", other ? ", " : "", profile_type_name(profile, other));
    return fail(error, "there is no sample type \"%s\"; there are %s", text, names->str);
}

enum filter_kind {
    FILTER_FOCUS,
    FILTER_IGNORE,
    FILTER_LABEL,
    FILTER_ACTIVITY,
    FILTER_NO_IDLE,
    FILTER_SINCE,
    FILTER_UNTIL,
    FILTER_SLOWER_THAN,
};

static bool add_filter(const struct flag *flag, const char *value, GError **error)
{
    struct selection *selection = flag->target;
    const char *key = NULL;
    enum activity activities;
    filter_note_option(selection->options, flag->name, value);
    switch (flag->variant) {
    case FILTER_SINCE:
        return moment_parse(&selection->since, flag->name, value, error);
    case FILTER_UNTIL:
        return moment_parse(&selection->until, flag->name, value, error);
    case FILTER_SLOWER_THAN:
        return parse_duration(flag->name, value, &selection->slower_than_ns, error);
    case FILTER_ACTIVITY:
        if (!activities_parse(value, &activities, error))
            break;
        selection->activities &= activities;
        return true;
    case FILTER_NO_IDLE:
        selection->no_idle = true;
        return true;
    case FILTER_LABEL:
        if (!(key = filter_add_label(selection->filter, value, error)))
            break;
        g_ptr_array_add(selection->label_keys, (gpointer)key);
        return true;
    default:
        if (filter_add_frames(selection->filter, value, flag->variant == FILTER_FOCUS, error))
            return true;
    }
    g_prefix_error(error, "--%s: ", flag->name);
    return false;
}

static bool add_hidden(const struct flag *flag, const char *value, GError **error)
{
    if (hiding_add_pattern(flag->target, value, error))
        return true;
    g_prefix_error(error, "--%s: ", flag->name);
    return false;
}

void add_hiding_flags(struct hiding *hiding, GArray *flags)
{
    const struct flag table[] = {
        {"app", NULL, "show only the app's frames, and the library call that each stack is in",
         .on = &hiding->app_only},
        {"hide", "REGEX", "leave out frames whose name or file matches; their cost goes to their caller",
         .parse = add_hidden, .target = hiding, .nonempty = true},
    };
    g_array_append_vals(flags, table, G_N_ELEMENTS(table));
}

void selection_init(struct selection *selection, GArray *flags)
{
    *selection = (struct selection){.filter = filter_new(),
                                    .activities = EVERY_ACTIVITY,
                                    .label_keys = g_ptr_array_new(),
                                    .kept_tags = g_ptr_array_new(),
                                    .options = g_string_new(NULL),
                                    .spare_bytes = PPROF_SPARE_BYTES};
    struct flag table[] = {
        {"type", "TYPE", "such as wall-time or heap-live-size (the profile's first; in compare, cpu)",
         .text = &selection->type},
        {"focus", "REGEX", "only stacks with a frame whose name or file matches", .variant = FILTER_FOCUS},
        {"ignore", "REGEX", "leave out stacks with such a frame", .variant = FILTER_IGNORE},
        {"label", "KEY=VALUE", "only samples with this label or tag; also !=, =~, >= and <=", .variant = FILTER_LABEL},
        {"activity", "LIST",
         "only these, such as database, pool, network, exceptions, gc, gvl, or busy for all but idle",
         .variant = FILTER_ACTIVITY},
        {"no-idle", NULL, "leave out waits outside requests and jobs; with none, threads that are sleeping or waiting",
         .variant = FILTER_NO_IDLE},
        {"since", "TIME", "from this long after the start, or from a time such as -5m, 14:30 or 2026-01-31T14:00",
         .variant = FILTER_SINCE},
        {"until", "TIME", "up to such a time", .variant = FILTER_UNTIL},
        {"slower-than", "TIME", "only samples of requests and jobs that took longer", .variant = FILTER_SLOWER_THAN},
    };
    for (size_t index = 1; index < G_N_ELEMENTS(table); index++) {
        table[index].parse = add_filter;
        table[index].target = selection;
    }
    g_array_append_vals(flags, table, G_N_ELEMENTS(table));
    add_hiding_flags(&selection->hiding, flags);
}

void selection_clear(struct selection *selection)
{
    hiding_clear(&selection->hiding);
    filter_free(selection->filter);
    g_ptr_array_unref(selection->label_keys);
    g_ptr_array_unref(selection->kept_tags);
    g_string_free(selection->options, TRUE);
}

/* The state of one merge. It notes which labels and times the profiles have, since a filter on one that they lack would
 * silently pass all samples or none. */
struct merging {
    struct selection *selection;
    struct time_span asked;
    struct coverage coverage;  /* of the profile that is being added */
    char *type;                /* the sample type whose untimed samples may widen `asked`; see coverage_of */
    GPtrArray *missing_labels; /* the keys of --label that no profile has had so far */
    GHashTable *partial_types; /* their names */
    GArray *covered;           /* a struct time_span for each profile that is in the time */
    GHashTable *label_units;
    struct merger *merger;
    struct checkouts *checkouts;
    uint32_t period_room; /* for periods_as_labels */
    bool alone;           /* one file was given */
    bool has_requests;
    bool widened;
};

/* A pass over `first`, which may be NULL, and the files before the merge, so that they need not all be held at once. It
 * gives the time that they span, and fills in whichever of `latencies` and `idleness` is not NULL. */
static bool survey(const struct selection *selection, const struct profile *first, const GPtrArray *files,
                   struct time_span *span, struct interner *latencies, struct idleness *idleness, GError **error)
{
    uint64_t spare_bytes = selection->spare_bytes;
    g_autoptr(Reader) reader = reader_new(files, &spare_bytes);
    *span = (struct time_span){INT64_MAX, 0};
    for (;; first = NULL) {
        g_autoptr(Profile) other = NULL;
        if (!first && !reader_next(reader, &other, &(const char *){NULL}, error))
            return false;
        const struct profile *profile = first ? first : other;
        if (!profile)
            return true;
        const struct profile_header *header = profile_get_header(profile);
        *span = (struct time_span){MIN(span->start_ns, header->start_ns),
                                   MAX(span->end_ns, header->start_ns + header->duration_ns)};
        if (latencies)
            latencies_add(latencies, profile);
        if (idleness)
            idleness_add(idleness, profile);
    }
}

/* Sets the time that is asked for, and gives the files that may have samples that pass. */
static GPtrArray *choose_files(struct merging *merging, const struct profile *first, const GPtrArray *files,
                               GError **error)
{
    const struct selection *selection = merging->selection;
    struct time_span recorded = {0};
    if (moment_needs_profiles(selection->since) || moment_needs_profiles(selection->until)) {
        g_autoptr(GPtrArray) ends = agent_files_at_ends(files);
        if (!survey(selection, first, ends, &recorded, NULL, NULL, error))
            return NULL;
    }
    struct time_span span = merging->asked = moments_resolve(selection->since, selection->until, recorded);
    if (span.start_ns >= span.end_ns) {
        fail(error, "--until must come after --since");
        return NULL;
    }
    if (selection->slower_than_ns)
        span = (struct time_span){MAX(span.start_ns, 0) - LONGEST_REQUEST_NS,
                                  MIN(span.end_ns, (int64_t)PROFILE_MAX_TOTAL) + LONGEST_REQUEST_NS};
    const char *service = filter_required_value(selection->filter, TAG_SERVICE);
    g_autoptr(GPtrArray) of_service =
        service && g_utf8_validate(service, -1, NULL) ? agent_files_of_service(files, service) : NULL;
    return agent_files_within(of_service ? of_service : files, span);
}

/* Finds which requests there are. */
static bool prepare_filter(const struct selection *selection, const struct profile *first, const GPtrArray *files,
                           GError **error)
{
    struct interner *latencies = selection->slower_than_ns ? interner_new_map(sizeof(int64_t)) : NULL;
    filter_set_slower_than(selection->filter, (int64_t)selection->slower_than_ns, latencies);
    struct idleness *idleness = selection->no_idle ? idleness_new() : NULL;
    filter_drop_idle(selection->filter, idleness);
    return (!latencies && !idleness) ||
           survey(selection, first, files, &(struct time_span){0}, latencies, idleness, error);
}

static bool has_span(const struct selection *selection)
{
    return selection->since.kind != MOMENT_NONE || selection->until.kind != MOMENT_NONE;
}

static bool has_label(const struct profile *profile, const char *key)
{
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (profile_find_label(profile, &sample, key))
            return true;
    }
    return false;
}

static void note_labels(struct merging *merging, const struct profile *profile)
{
    GPtrArray *keys = merging->missing_labels;
    for (guint index = keys->len; index-- > 0;)
        if (has_label(profile, keys->pdata[index]) || has_label(profile, label_in_full(keys->pdata[index])))
            g_ptr_array_remove_index(keys, index);
    if (merging->selection->slower_than_ns && !merging->has_requests)
        merging->has_requests = profile_find_type(profile, TYPE_WALL_TIME) >= 0 &&
                                (has_label(profile, LABEL_REQUEST_MS) || has_label(profile, LABEL_ROOT_SPAN_ID));
}

static bool check_labels(const struct merging *merging, GError **error)
{
    for (guint index = 0; index < merging->missing_labels->len; index++)
        print_warning("no sample has the label \"%s\"", (const char *)merging->missing_labels->pdata[index]);
    return !merging->selection->slower_than_ns || merging->has_requests ||
           fail(error, "--slower-than needs wall-time samples in requests or jobs, and there are none; record with "
                       "--collect wall, and with --label-rules if the app has no known framework or tracer");
}

/* It fails for a single profile whose samples have no times, which the span would leave unchanged. */
static bool set_times(struct merging *merging, const struct profile *profile, const char *name, GError **error)
{
    uint32_t type;
    bool has_type = parse_sample_type(merging->type, profile, &type, NULL);
    struct coverage coverage = coverage_of(profile, has_type ? (int)type : -1, merging->asked);
    if (merging->alone && coverage.widened && profile_magnitude(profile, type) > 0 && !tracks_have_times(profile, type))
        return fail(error,
                    "the samples of %s have no times for --since or --until; record with --period, or for CPU and wall "
                    "time with --timeline",
                    name);
    merging->coverage = coverage;
    merging->widened |= coverage.widened;
    struct time_span covered;
    if (time_span_within(profile, coverage.span, &covered))
        g_array_append_val(merging->covered, covered);
    for (type = 0; type < profile_types(profile)->len; type++)
        if (coverage.partial_types >> type & 1 && !type_is_variance(profile_type_name(profile, type)))
            g_hash_table_add(merging->partial_types, g_strdup(profile_type_name(profile, type)));
    return true;
}

/* Local, to a tenth of a second. */
static void add_time(GString *text, int64_t time_ns, const char *before, const char *after)
{
    time_ns += 50 * (int64_t)MILLISECOND_NS;
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(time_ns / (int64_t)SECOND_NS);
    g_autofree char *format =
        g_strdup_printf("%s%%F %%T.%d%s", before, (int)(time_ns / (100 * (int64_t)MILLISECOND_NS) % 10), after);
    g_autofree char *formatted = g_date_time_format(time, format);
    g_string_append(text, formatted);
}

static char *coverage_text(const struct merging *merging, const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    if (merging->covered->len == 0)
        return g_strdup("covers no time, as nothing was recorded then");
    GString *text = g_string_new(NULL);
    add_time(text, header->start_ns, "covers ", " to ");
    add_time(text, header->start_ns + header->duration_ns, "", " %Z");
    double recorded_ns = (double)time_spans_length(merging->covered);
    if (recorded_ns < (1 - TIME_SLACK) * (double)header->duration_ns)
        g_string_append_printf(text, ", with gaps: %s of it was recorded",
                               amount_text(recorded_ns, "nanoseconds", (char[AMOUNT_BYTES]){0}));
    if (merging->widened)
        g_string_append(text, ", which is more than was asked for, as samples without a time cannot be split");
    const char *lead = ", but leaves out the samples without a time of ";
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        if (g_hash_table_contains(merging->partial_types, profile_type_name(profile, type))) {
            g_string_append_printf(text, "%s%s", lead, profile_type_name(profile, type));
            lead = ", ";
        }
    }
    return g_string_free(text, FALSE);
}

static void note_filters(const struct merging *merging, struct profile *profile)
{
    const struct selection *selection = merging->selection;
    g_autofree char *coverage = has_span(selection) ? coverage_text(merging, profile) : NULL;
    if (selection->options->len > 0)
        profile_add_comment(profile, COMMENT_FILTERED "=by%s%s%s", selection->options->str, coverage ? "; " : "",
                            coverage ? coverage : "");
    uint32_t type;
    bool partial = parse_sample_type(merging->type, profile, &type, NULL) &&
                   g_hash_table_contains(merging->partial_types, profile_type_name(profile, type));
    if (coverage && (merging->widened || partial || merging->covered->len == 0))
        print_warning("the result %s", coverage);
}

/* False if a tag rules out all of the profile's samples. */
static bool add_tags(const struct selection *selection, struct profile *profile)
{
    bool allowed = true;
    struct label label;
    for (guint index = 0; index < selection->label_keys->len; index++)
        if (comments_tag_as_label(profile, selection->label_keys->pdata[index], &label))
            allowed &= filter_allows(selection->filter, profile, label);
    for (guint index = 0; index < selection->kept_tags->len; index++)
        comments_tag_as_label(profile, selection->kept_tags->pdata[index], &label);
    return allowed;
}

static bool add_profile(struct merging *merging, struct profile *profile, const char *name, GError **error)
{
    struct selection *selection = merging->selection;
    if (!merging->type)
        merging->type = g_strdup(
            selection->type ? selection->type : profile_type_name(profile, profile_get_header(profile)->default_type));
    if (has_span(selection) && !set_times(merging, profile, name, error))
        return false;
    struct time_span covered;
    bool is_covered = time_span_within(profile, merging->coverage.span, &covered);
    if (is_covered)
        periods_as_labels(profile, &merging->period_room);
    if (!comments_check_units(merging->label_units, profile, error) ||
        !merger_add(merging->merger, profile, selection->filter, merging->coverage, error)) {
        g_prefix_error(error, "cannot merge %s: ", name);
        return false;
    }
    if (is_covered)
        selection->process_ns += (double)(covered.end_ns - covered.start_ns);
    if (!merging->alone)
        checkouts_add(merging->checkouts, profile);
    return true;
}

/* Takes `first`, which may be NULL. A profile that its tags rule out adds nothing, not even its time or comments. If
 * all are, the last gives the empty result its types. */
static bool add_profiles(struct merging *merging, struct profile *first, const char *name, const GPtrArray *files,
                         GError **error)
{
    g_autoptr(Reader) reader = reader_new(files, &merging->selection->spare_bytes);
    g_autoptr(Profile) ruled_out = NULL;
    for (;;) {
        g_autoptr(Profile) profile = g_steal_pointer(&first);
        if (!profile && !reader_next(reader, &profile, &name, error))
            return false;
        if (!profile)
            return merging->type || add_profile(merging, ruled_out, name, error);
        bool allowed = add_tags(merging->selection, profile);
        note_labels(merging, profile);
        if (allowed && !add_profile(merging, profile, name, error))
            return false;
        if (!allowed) {
            profile_free(ruled_out);
            ruled_out = g_steal_pointer(&profile);
        }
    }
}

static void merging_clear(struct merging *merging)
{
    g_free(merging->type);
    g_ptr_array_unref(merging->missing_labels);
    g_hash_table_unref(merging->partial_types);
    g_array_unref(merging->covered);
    g_hash_table_unref(merging->label_units);
    merger_free(merging->merger);
    checkouts_free(merging->checkouts);
}

typedef struct merging Merging;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Merging, merging_clear)

/* Takes `first`, which may be NULL, and is called `name`. The files come after it. */
static struct profile *merge(struct selection *selection, struct profile *first, const char *name,
                             const GPtrArray *files, GError **error)
{
    if (files->len == 0 && selection->options->len == 0 && selection->label_keys->len == 0) {
        add_tags(selection, first);
        selection->process_ns = (double)profile_get_header(first)->duration_ns;
        return first;
    }
    selection->process_ns = 0;
    g_autoptr(Profile) profile = first;
    g_auto(Merging) merging = {.selection = selection,
                               .coverage = FULL_COVERAGE,
                               .missing_labels = g_ptr_array_copy(selection->label_keys, NULL, NULL),
                               .partial_types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                               .covered = g_array_new(FALSE, FALSE, sizeof(struct time_span)),
                               .label_units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                               .merger = merger_new(),
                               .checkouts = checkouts_new(),
                               .period_room = selection->keeps_periods && files->len > 0 ? MOST_PERIOD_SAMPLES : 0,
                               .alone = files->len == 0};
    g_autoptr(GPtrArray) chosen = choose_files(&merging, profile, files, error);
    if (!chosen || !prepare_filter(selection, profile, chosen, error) ||
        !add_profiles(&merging, g_steal_pointer(&profile), name, chosen, error))
        return NULL;
    struct profile *merged = check_labels(&merging, error) ? merger_finish(merging.merger) : NULL;
    if (merged) {
        checkouts_note(merging.checkouts, merged);
        note_filters(&merging, merged);
    }
    /* An activity is judged from all samples together, as the summary judges it. */
    return merged && selection->activities != EVERY_ACTIVITY ? activities_keep(merged, selection->activities) : merged;
}

/* The first file may be a pipe, so it is read only once. */
struct profile *selection_load(struct selection *selection, const GPtrArray *files, GError **error)
{
    const char *name = files->pdata[0];
    if (files->len > 1 && folder_read_name(name, &(struct folder_name){0}))
        return merge(selection, NULL, NULL, files, error);
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (guint index = 1; index < files->len; index++)
        g_ptr_array_add(others, files->pdata[index]);
    struct profile *first = profile_file_read(name, &selection->spare_bytes, error);
    return first ? merge(selection, first, name, others, error) : NULL;
}

struct profile *selection_load_where(struct selection *selection, const char *condition, const GPtrArray *files,
                                     GError **error)
{
    const char *key = filter_add_label(selection->filter, condition, error);
    if (!key)
        return NULL;
    g_ptr_array_add(selection->label_keys, (gpointer)key);
    struct profile *profile = selection_load(selection, files, error);
    g_ptr_array_remove(selection->label_keys, (gpointer)key);
    filter_remove_last_label(selection->filter);
    return profile;
}

struct profile *selection_apply(struct selection *selection, struct profile *profile, GError **error)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    return merge(selection, profile, "the run", none, error);
}
