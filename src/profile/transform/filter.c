#include "profile/transform/filter.h"

#include "profile/labels.h"
#include "profile/transform/latencies.h"

#include <string.h>

enum {
    MAX_FRAME_PATTERNS = 63, /* each is a bit of a word, beside that for "judged" */
};

#define JUDGED (UINT64_C(1) << MAX_FRAME_PATTERNS)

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
    GPtrArray *keys;
    int64_t since_ns;
    int64_t until_ns;
    uint64_t untimed_types;
    int64_t slower_than_ns;      /* 0 for any sample */
    struct latencies *latencies; /* NULL unless they are needed */
};

struct matcher {
    const struct filter *filter;
    const struct profile *profile;
    uint64_t *matches; /* by location */
    int wall_type;
    int64_t *trimmed_values;
    GArray *trimmed_labels;
};

static void clear_condition(gpointer data)
{
    struct condition *condition = data;
    g_free(condition->key);
    g_free(condition->text);
    g_clear_pointer(&condition->regex, g_regex_unref);
}

static void free_regex(gpointer regex)
{
    g_regex_unref(regex);
}

struct filter *filter_new(void)
{
    struct filter *filter = g_new(struct filter, 1);
    *filter = (struct filter){
        .patterns = g_ptr_array_new_with_free_func(free_regex),
        .conditions = g_array_new(FALSE, FALSE, sizeof(struct condition)),
        .keys = g_ptr_array_new(),
        .since_ns = INT64_MIN,
        .until_ns = INT64_MAX,
        .untimed_types = UINT64_MAX,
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
    g_ptr_array_unref(filter->keys);
    latencies_free(filter->latencies);
    g_free(filter);
}

static GRegex *compile(const char *pattern, GError **error)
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

bool filter_add_frames(struct filter *filter, const char *pattern, bool wanted, GError **error)
{
    if (filter->patterns->len >= MAX_FRAME_PATTERNS)
        return fail(error, "there are over %d patterns; join some with |", MAX_FRAME_PATTERNS);
    GRegex *regex = compile(pattern, error);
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
        return (condition->regex = compile(condition->text, error)) != NULL;
    return (condition->relation != AT_LEAST && condition->relation != AT_MOST) ||
           g_ascii_string_to_signed(condition->text, 10, INT64_MIN, INT64_MAX, &condition->number, NULL) ||
           fail(error, "%s compares whole numbers, and \"%s\" is none", OPERATORS[condition->relation],
                condition->text);
}

bool filter_add_label(struct filter *filter, const char *text, GError **error)
{
    struct condition condition = {0};
    if (!read_condition(text, &condition, error)) {
        clear_condition(&condition);
        return false;
    }
    condition.full_key = label_in_full(condition.key);
    g_array_append_val(filter->conditions, condition);
    g_ptr_array_add(filter->keys, condition.key);
    return true;
}

void filter_drop_idle(struct filter *filter)
{
    static const char *const IDLE[] = {STATE_TEXT_SLEEPING, STATE_TEXT_WAITING};
    for (size_t index = 0; index < G_N_ELEMENTS(IDLE); index++)
        g_array_append_vals(filter->conditions,
                            &(struct condition){.key = g_strdup(LABEL_STATE),
                                                .full_key = LABEL_STATE,
                                                .relation = DIFFERS,
                                                .text = g_strdup(IDLE[index])},
                            1);
}

void filter_set_slower_than(struct filter *filter, int64_t duration_ns)
{
    filter->slower_than_ns = duration_ns;
}

bool filter_needs_requests(const struct filter *filter)
{
    return filter->slower_than_ns > 0;
}

void filter_learn_requests(struct filter *filter, const struct profile *profile, bool first)
{
    if (!filter_needs_requests(filter))
        return;
    if (first) {
        latencies_free(filter->latencies);
        filter->latencies = latencies_new();
    }
    latencies_add(filter->latencies, profile);
}

void filter_set_times(struct filter *filter, struct coverage coverage)
{
    filter->since_ns = coverage.span.start_ns;
    filter->until_ns = coverage.span.end_ns;
    filter->untimed_types = coverage.untimed_types;
}

struct time_span filter_span(const struct filter *filter)
{
    return (struct time_span){filter->since_ns, filter->until_ns};
}

static bool has_times(const struct filter *filter)
{
    return filter->since_ns != INT64_MIN || filter->until_ns != INT64_MAX;
}

bool filter_is_empty(const struct filter *filter)
{
    return filter->patterns->len == 0 && filter->conditions->len == 0 && !has_times(filter) &&
           !filter_needs_requests(filter);
}

const GPtrArray *filter_label_keys(const struct filter *filter)
{
    return filter->keys;
}

static bool is_in_time(const struct filter *filter, int64_t time_ns)
{
    return time_ns >= filter->since_ns && time_ns < filter->until_ns;
}

struct matcher *matcher_new(const struct filter *filter, const struct profile *profile)
{
    struct matcher *matcher = g_new(struct matcher, 1);
    *matcher = (struct matcher){
        .filter = filter,
        .profile = profile,
        .matches = g_new0(uint64_t, profile_location_count(profile)),
        .wall_type = profile_find_type(profile, TYPE_WALL_TIME),
        .trimmed_values = g_new(int64_t, profile_types(profile)->len),
        .trimmed_labels = g_array_new(FALSE, FALSE, sizeof(struct label)),
    };
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    g_free(matcher->matches);
    g_free(matcher->trimmed_values);
    g_array_unref(matcher->trimmed_labels);
    g_free(matcher);
}

bool matcher_takes_untimed(const struct matcher *matcher, uint32_t type)
{
    return matcher->filter->untimed_types >> type & 1;
}

static uint64_t matches_of(struct matcher *matcher, uint32_t location)
{
    if (matcher->matches[location])
        return matcher->matches[location];
    const struct function *function = profile_function_at(matcher->profile, location);
    const GPtrArray *patterns = matcher->filter->patterns;
    for (guint index = 0; index < patterns->len; index++)
        if (g_regex_match(patterns->pdata[index], profile_string(matcher->profile, function->name), 0, NULL) ||
            g_regex_match(patterns->pdata[index], profile_string(matcher->profile, function->file), 0, NULL))
            matcher->matches[location] |= UINT64_C(1) << index;
    return matcher->matches[location] |= JUDGED;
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

struct sample matcher_trim(struct matcher *matcher, struct sample sample)
{
    const struct filter *filter = matcher->filter;
    if (!has_times(filter))
        return sample;
    const struct label *time = profile_find_label(matcher->profile, &sample, LABEL_END_TIMESTAMP);
    if (!time) {
        for (guint type = 0; type < profile_types(matcher->profile)->len; type++)
            matcher->trimmed_values[type] = matcher_takes_untimed(matcher, type) ? sample.values[type] : 0;
        sample.values = matcher->trimmed_values;
        return sample;
    }
    int64_t wall_ns = matcher->wall_type >= 0 ? sample.values[matcher->wall_type] : 0;
    if (wall_ns <= 0 || time->number < 0)
        return sample;
    int64_t start_ns = MAX(time->number - wall_ns, filter->since_ns);
    int64_t end_ns = MIN(time->number, filter->until_ns);
    if (end_ns <= start_ns && !is_in_time(filter, time->number))
        return sample;

    /* Its other values belong to the moment at which it ended. */
    for (guint type = 0; type < profile_types(matcher->profile)->len; type++)
        matcher->trimmed_values[type] = time->number < filter->until_ns ? sample.values[type] : 0;
    matcher->trimmed_values[matcher->wall_type] = end_ns - start_ns;
    GArray *labels = g_array_set_size(matcher->trimmed_labels, 0);
    g_array_append_vals(labels, sample.labels, (guint)sample.label_count);
    g_array_index(labels, struct label, time - sample.labels).number = MIN(end_ns, filter->until_ns - 1);
    sample.labels = &g_array_index(labels, struct label, 0);
    sample.values = matcher->trimmed_values;
    return sample;
}

bool matcher_passes(struct matcher *matcher, const struct sample *sample)
{
    const struct filter *filter = matcher->filter;
    const struct label *time =
        has_times(filter) ? profile_find_label(matcher->profile, sample, LABEL_END_TIMESTAMP) : NULL;
    if (time ? !is_in_time(filter, time->number)
             : has_times(filter) && profile_sample_is_empty(matcher->profile, sample))
        return false;
    if (filter->latencies && latency_of(filter->latencies, matcher->profile, sample) <= filter->slower_than_ns)
        return false;
    for (guint index = 0; index < filter->conditions->len; index++)
        if (!holds(&g_array_index(filter->conditions, struct condition, index), matcher->profile, sample))
            return false;

    uint64_t matches = 0;
    for (size_t depth = 0; filter->patterns->len > 0 && depth < sample->location_count; depth++)
        matches |= matches_of(matcher, sample->locations[depth]);
    return (matches & ~JUDGED) == filter->wanted;
}
