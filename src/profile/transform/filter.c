#include "profile/transform/filter.h"

#include "profile/labels.h"
#include "profile/transform/latencies.h"
#include "util/text.h"

#include <string.h>

enum {
    MAX_FRAME_PATTERNS = 63, /* each is a bit of a word, beside TESTED */
};

#define TESTED (UINT64_C(1) << MAX_FRAME_PATTERNS)

enum relation {
    MATCHES,
    DIFFERS,
    AT_LEAST,
    AT_MOST,
    EQUALS,
    RELATIONS
};

static const char *const OPERATORS[RELATIONS] = {"=~", "!=", ">=", "<=", "="};

struct condition {
    char *key;
    const char *full_key; /* that it may be short for */
    enum relation relation;
    char *text;
    gint64 number;
    GRegex *regex;
};

struct filter {
    GPtrArray *patterns; /* of GRegex */
    uint64_t wanted;     /* a bit for each; the others must not match */
    GArray *conditions;
    int64_t slower_than_ns;
    struct interner *latencies; /* NULL if they do not matter */
    struct idleness *idleness;  /* likewise */

    /* Of the profile that it is used on. */
    const struct profile *profile;
    struct coverage coverage;
    uint64_t *matches; /* by location: a bit for each pattern that it matches, and TESTED; 0 until it is needed */
    int wall_type;
    int64_t trimmed_values[PROFILE_MAX_TYPES];
    GArray *trimmed_labels;
};

static void clear_condition(gpointer data)
{
    struct condition *condition = data;
    g_free(condition->key);
    g_free(condition->text);
    g_clear_pointer(&condition->regex, g_regex_unref);
}

struct filter *filter_new(void)
{
    struct filter *filter = g_new(struct filter, 1);
    *filter = (struct filter){
        .patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref),
        .conditions = g_array_new(FALSE, FALSE, sizeof(struct condition)),
        .trimmed_labels = g_array_new(FALSE, FALSE, sizeof(struct label)),
    };
    g_array_set_clear_func(filter->conditions, clear_condition);
    return filter;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    g_ptr_array_unref(filter->patterns);
    g_array_unref(filter->conditions);
    interner_free(filter->latencies);
    idleness_free(filter->idleness);
    g_free(filter->matches);
    g_array_unref(filter->trimmed_labels);
    g_free(filter);
}

void filter_note_option(GString *options, const char *name, const char *value)
{
    g_string_append_printf(options, " --%s", name);
    g_autofree char *text = value ? text_from_bytes(value, strlen(value)) : NULL;
    g_autofree char *word = text ? text_for_shell(text) : NULL;
    if (word)
        g_string_append_printf(options, " %s", word);
}

GRegex *filter_compile(const char *pattern, GError **error)
{
    g_autoptr(GError) problem = NULL;
    bool is_text = g_utf8_validate(pattern, -1, NULL);
    GRegex *regex = is_text ? g_regex_new(pattern, 0, 0, &problem) : NULL;
    const char *reason = problem ? strrchr(problem->message, ':') : NULL;
    if (!regex)
        fail(error, "\"%s\" is not a regular expression%s; put \\ before a sign that stands for itself", pattern,
             reason ? reason : "");
    return regex;
}

bool filter_matches(const GRegex *regex, const struct profile *profile, const struct function *function)
{
    return g_regex_match(regex, profile_string(profile, function->name), 0, NULL) ||
           g_regex_match(regex, profile_string(profile, function->file), 0, NULL);
}

bool filter_add_frames(struct filter *filter, const char *pattern, bool wanted, GError **error)
{
    if (filter->patterns->len >= MAX_FRAME_PATTERNS)
        return fail(error, "there are over %d patterns; join some with |", MAX_FRAME_PATTERNS);
    GRegex *regex = filter_compile(pattern, error);
    if (!regex)
        return false;
    filter->wanted |= (uint64_t)wanted << filter->patterns->len;
    g_ptr_array_add(filter->patterns, regex);
    return true;
}

static bool read_condition(const char *text, struct condition *condition, GError **error)
{
    const char *at = text + strcspn(text, "=!<>");
    while (condition->relation < RELATIONS && !g_str_has_prefix(at, OPERATORS[condition->relation]))
        condition->relation++;
    condition->key = g_strstrip(g_strndup(text, (gsize)(at - text)));
    if (condition->relation == RELATIONS || !condition->key[0])
        return fail(error, "\"%s\" is not a condition; write KEY=VALUE, or use !=, =~, >= or <=", text);

    condition->text = g_strstrip(g_strdup(at + strlen(OPERATORS[condition->relation])));
    if (condition->relation == MATCHES)
        return (condition->regex = filter_compile(condition->text, error)) != NULL;
    return (condition->relation != AT_LEAST && condition->relation != AT_MOST) ||
           g_ascii_string_to_signed(condition->text, 10, INT64_MIN, INT64_MAX, &condition->number, NULL) ||
           fail(error, "%s compares whole numbers, and \"%s\" is none", OPERATORS[condition->relation],
                condition->text);
}

const char *filter_add_label(struct filter *filter, const char *text, GError **error)
{
    struct condition condition = {0};
    if (!read_condition(text, &condition, error)) {
        clear_condition(&condition);
        return NULL;
    }
    condition.full_key = label_in_full(condition.key);
    g_array_append_val(filter->conditions, condition);
    return condition.key;
}

void filter_remove_last_label(struct filter *filter)
{
    g_array_set_size(filter->conditions, filter->conditions->len - 1);
}

const char *filter_required_value(const struct filter *filter, const char *key)
{
    for (guint index = 0; index < filter->conditions->len; index++) {
        const struct condition *condition = &g_array_index(filter->conditions, struct condition, index);
        if (condition->relation == EQUALS && strcmp(condition->key, key) == 0)
            return condition->text;
    }
    return NULL;
}

void filter_drop_idle(struct filter *filter, struct idleness *idleness)
{
    idleness_free(filter->idleness);
    filter->idleness = idleness;
}

void filter_set_slower_than(struct filter *filter, int64_t duration_ns, struct interner *latencies)
{
    interner_free(filter->latencies);
    filter->latencies = latencies;
    filter->slower_than_ns = duration_ns;
}

void filter_begin(struct filter *filter, const struct profile *profile, struct coverage coverage)
{
    filter->profile = profile;
    filter->coverage = coverage;
    filter->wall_type = profile_find_type(profile, TYPE_WALL_TIME);
    g_free(filter->matches);
    filter->matches = g_new0(uint64_t, profile_location_count(profile));
}

static uint64_t matches_of(struct filter *filter, uint32_t location)
{
    if (filter->matches[location])
        return filter->matches[location];
    const struct function *function = profile_function_at(filter->profile, location);
    const GPtrArray *patterns = filter->patterns;
    for (guint index = 0; index < patterns->len; index++)
        if (filter_matches(patterns->pdata[index], filter->profile, function))
            filter->matches[location] |= UINT64_C(1) << index;
    return filter->matches[location] |= TESTED;
}

static bool holds(const struct condition *condition, const struct profile *profile, const struct sample *sample)
{
    const struct label *label = profile_find_label(profile, sample, condition->key);
    label = label ? label : profile_find_label(profile, sample, condition->full_key);
    if (!label)
        return condition->relation == DIFFERS;
    char digits[LABEL_DIGITS];
    const char *text = profile_label_text(profile, label, digits);
    gint64 number;
    switch (condition->relation) {
    case MATCHES:
        return g_regex_match(condition->regex, text, 0, NULL);
    case AT_LEAST:
        return g_ascii_string_to_signed(text, 10, condition->number, INT64_MAX, &number, NULL);
    case AT_MOST:
        return g_ascii_string_to_signed(text, 10, INT64_MIN, condition->number, &number, NULL);
    default:
        return (strcmp(text, condition->text) == 0) == (condition->relation == EQUALS);
    }
}

bool filter_allows(const struct filter *filter, const struct profile *profile, struct label label)
{
    for (guint index = 0; index < filter->conditions->len; index++) {
        const struct condition *condition = &g_array_index(filter->conditions, struct condition, index);
        if (strcmp(condition->key, profile_string(profile, label.key)) == 0 &&
            !holds(condition, profile, &(struct sample){.labels = &label, .label_count = 1}))
            return false;
    }
    return true;
}

/* False if nothing of the sample is in the filter's time. */
static bool trim_to_time(struct filter *filter, struct sample *sample)
{
    const struct profile *profile = filter->profile;
    const struct label *time = profile_find_label(profile, sample, LABEL_END_TIMESTAMP);
    const int64_t *values = sample->values;
    if (!time) {
        for (guint type = 0; type < profile_types(profile)->len; type++)
            filter->trimmed_values[type] = filter->coverage.untimed_types >> type & 1 ? values[type] : 0;
        sample->values = filter->trimmed_values;
        return !profile_sample_is_empty(profile, sample);
    }
    struct time_span span = filter->coverage.span;
    bool ends_in_span = time->number >= span.start_ns && time->number < span.end_ns;
    int64_t wall_ns = filter->wall_type >= 0 ? values[filter->wall_type] : 0;
    if (wall_ns <= 0 || time->number < 0)
        return ends_in_span;
    int64_t start_ns = MAX(time->number - wall_ns, span.start_ns);
    int64_t end_ns = MIN(time->number, span.end_ns);
    if (end_ns <= start_ns && !ends_in_span)
        return false;

    /* Its other values belong to the moment at which it ended. */
    for (guint type = 0; type < profile_types(profile)->len; type++)
        filter->trimmed_values[type] = ends_in_span ? values[type] : 0;
    filter->trimmed_values[filter->wall_type] = end_ns - start_ns;
    GArray *labels = g_array_set_size(filter->trimmed_labels, 0);
    g_array_append_vals(labels, sample->labels, (guint)sample->label_count);
    g_array_index(labels, struct label, time - sample->labels).number = MIN(end_ns, span.end_ns - 1);
    sample->labels = &g_array_index(labels, struct label, 0);
    sample->values = filter->trimmed_values;
    return true;
}

bool filter_take(struct filter *filter, struct sample *sample)
{
    bool has_times = filter->coverage.span.start_ns != INT64_MIN || filter->coverage.span.end_ns != INT64_MAX;
    if (has_times && !trim_to_time(filter, sample))
        return false;
    if (filter->latencies && latency_of(filter->latencies, filter->profile, sample) <= filter->slower_than_ns)
        return false;
    if (filter->idleness && sample_is_idle(filter->idleness, filter->profile, sample))
        return false;
    for (guint index = 0; index < filter->conditions->len; index++)
        if (!holds(&g_array_index(filter->conditions, struct condition, index), filter->profile, sample))
            return false;

    uint64_t matches = 0;
    for (size_t depth = 0; filter->patterns->len > 0 && depth < sample->location_count; depth++)
        matches |= matches_of(filter, sample->locations[depth]);
    return (matches & ~TESTED) == filter->wanted;
}
