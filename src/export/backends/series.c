#include "export/backends/series.h"

#include "export/destination.h"
#include "format/pprof/pprof.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <string.h>

#define SENT_ENDPOINT "trace_endpoint"
#define SENT_SPAN_ID "span_id"
#define OTHER_ENDPOINTS "(other)"

enum {
    /* The server's defaults. */
    MAX_NAME_BYTES = 1024,
    MAX_VALUE_BYTES = 2048,
    MAX_LABELS = 24, /* of its 30; the rest are for the profile's name, a sample's labels and the server's own */

    /* Each makes a series for each type and state, and version 1 of the server allows a tenant 5,000. */
    MAX_ENDPOINTS = 50,
    MAX_SLICES = 20,
};

static const char *const SAMPLE_LABELS[] = {SERIES_STATE, SENT_ENDPOINT, SENT_SPAN_ID, NULL};

struct weighed_endpoint {
    double weight;
    uint32_t text;
};

char *series_label_value(const char *text)
{
    const char *end;
    g_utf8_validate_len(text, strnlen(text, MAX_VALUE_BYTES), &end);
    return g_strndup(text, (gsize)(end - text));
}

/* A name that starts with "__" is reserved: the server reads it as a setting. */
static char *label_name(const char *key)
{
    g_autofree char *name = g_strcanon(g_strdup(key), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    bool plain = g_ascii_isalpha(name[0]) && !g_strv_contains(SAMPLE_LABELS, name);
    return g_strdup_printf("%s%.*s", plain ? "" : "tag_", MAX_NAME_BYTES - (int)strlen("tag_"), name);
}

/* The agent's tags come first. A user's that is over MAX_LABELS, or whose name is taken, counts in `dropped_tags`. */
static json_t *labels_of(const struct payload *payload)
{
    g_autoptr(json_t) others = json_object();
    json_t *labels = conventional_tags(payload, CONVENTION_PYROSCOPE, others);
    unsigned int dropped = 0;
    const char *key;
    json_t *value;
    json_object_foreach (others, key, value) {
        g_autofree char *name = label_name(key);
        if (json_object_size(labels) < MAX_LABELS - 1 && !json_object_get(labels, name))
            json_object_set(labels, name, value);
        else
            dropped++;
    }
    if (dropped > 0)
        json_object_set_new(labels, "dropped_tags", json_sprintf("%u", dropped));
    return labels;
}

static void clear_series(gpointer data)
{
    struct series *series = data;
    json_decref(series->labels);
    profile_free(series->profile);
}

static struct profile *profile_for(GArray *all, const struct payload *payload, json_t *labels,
                                   const struct family *family)
{
    for (guint index = 0; index < all->len; index++) {
        struct series *series = &g_array_index(all, struct series, index);
        if (series->family == family && json_equal(series->labels, labels))
            return series->profile;
    }
    g_array_append_vals(all, &(struct series){json_incref(labels), payload, family, profile_new(), 1}, 1);
    return g_array_index(all, struct series, all->len - 1).profile;
}

static void widen_header(struct profile *to, const struct family *family, const struct profile *from,
                         const struct payload *payload)
{
    struct value_type type = {profile_add_string(to, family->period_name), profile_add_string(to, family->period_unit)};
    struct profile_header *header = profile_header(to);
    int64_t end_ns = MAX(header->start_ns + header->duration_ns, payload->end_ns);
    header->start_ns = header->start_ns ? MIN(header->start_ns, payload->start_ns) : payload->start_ns;
    header->duration_ns = end_ns - header->start_ns;
    header->period_type = type;
    header->period = family_period(family, from);
}

/* Grafana links a trace to the profile of its local root span. */
static size_t choose_labels(struct profile *to, const struct profile *from, const struct sample *sample,
                            bool with_state, struct label *labels)
{
    size_t count = 0;
    const struct label *state = with_state ? profile_find_label(from, sample, LABEL_STATE) : NULL;
    if (state && state->text)
        labels[count++] = profile_text_label(to, SERIES_STATE, profile_string(from, state->text));
    const struct label *endpoint = profile_find_label(from, sample, LABEL_ENDPOINT);
    if (endpoint && endpoint->text) {
        g_autofree char *text = series_label_value(profile_string(from, endpoint->text));
        labels[count++] = profile_text_label(to, SENT_ENDPOINT, text);
    }
    const struct label *span = profile_find_label(from, sample, LABEL_ROOT_SPAN_ID);
    if (span && span->number) {
        g_autofree char *text = g_strdup_printf(SPAN_ID_FORMAT, (uint64_t)span->number);
        labels[count++] = profile_text_label(to, SENT_SPAN_ID, text);
    }
    return count;
}

static void add_family(struct profile *to, const struct family *family, const struct profile *from)
{
    int sources[G_N_ELEMENTS(family->types)]; /* for each type of `to` */
    memset(sources, -1, sizeof(sources));
    for (const struct conventional_type *type = family->types; type->name; type++) {
        int source = profile_find_type(from, type->ours);
        int column = profile_find_type(to, type->name);
        if (source >= 0)
            sources[column >= 0 ? (uint32_t)column : profile_add_type(to, type->name, type->unit)] = source;
    }
    g_autoptr(Copier) copier = copier_new_untyped(to, from);
    for (uint32_t number = 0; number < profile_sample_count(from); number++) {
        struct sample sample = profile_sample(from, number);
        int64_t values[G_N_ELEMENTS(sources)];
        for (size_t column = 0; column < G_N_ELEMENTS(sources); column++)
            values[column] = sources[column] >= 0 ? sample.values[sources[column]] : 0;
        struct label labels[G_N_ELEMENTS(SAMPLE_LABELS)];
        struct sample copy = {sample.locations, sample.location_count, labels, 0, values};
        if (profile_sample_is_empty(to, &copy))
            continue;
        copy.label_count = choose_labels(to, from, &sample, family == &FAMILIES[FAMILY_WALL], labels);
        copier_add_stack(copier, &copy);
    }
}

static int heaviest_first(const void *one, const void *other)
{
    const struct weighed_endpoint *left = one;
    const struct weighed_endpoint *right = other;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return left->text < right->text ? -1 : 1;
}

/* An endpoint's weight is the sum of its shares of the types. */
static void limit_endpoints(struct series *series)
{
    const struct profile *profile = series->profile;
    uint32_t strings = profile_string_count(profile);
    g_autofree struct weighed_endpoint *endpoints = g_new0(struct weighed_endpoint, strings);
    double totals[G_N_ELEMENTS(series->family->types)] = {0};
    uint32_t types = profile_types(profile)->len;
    for (uint32_t type = 0; type < types; type++)
        totals[type] = MAX(profile_magnitude(profile, type), 1);
    uint32_t count = 0;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *label = profile_find_label(profile, &sample, SENT_ENDPOINT);
        if (!label)
            continue;
        count += !endpoints[label->text].text;
        endpoints[label->text].text = label->text;
        for (uint32_t type = 0; type < types; type++)
            endpoints[label->text].weight += (double)ABS(sample.values[type]) / totals[type];
    }
    if (count <= MAX_ENDPOINTS)
        return;

    qsort(endpoints, strings, sizeof(*endpoints), heaviest_first);
    g_autofree bool *kept = g_new0(bool, strings);
    for (uint32_t rank = 0; rank < MAX_ENDPOINTS; rank++)
        kept[endpoints[rank].text] = true;
    struct profile *limited = profile_new();
    g_autoptr(Copier) copier = copier_new(limited, profile);
    copier_take_header(copier);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        struct label labels[G_N_ELEMENTS(SAMPLE_LABELS)];
        for (size_t index = 0; index < sample.label_count; index++) {
            const char *key = profile_string(profile, sample.labels[index].key);
            uint32_t text = sample.labels[index].text;
            bool other = !kept[text] && strcmp(key, SENT_ENDPOINT) == 0;
            labels[index] = profile_text_label(limited, key, other ? OTHER_ENDPOINTS : profile_string(profile, text));
        }
        sample.labels = labels;
        copier_add_stack(copier, &sample);
    }
    profile_free(series->profile);
    series->profile = limited;
}

static bool is_held(const struct series *series, uint32_t column)
{
    const struct conventional_type *type = series->family->types;
    while (strcmp(type->name, profile_type_name(series->profile, column)) != 0)
        type++;
    return type_is_held_memory(type->ours);
}

/* A period may be cut a moment late. */
static uint32_t slices_of(const struct series *series)
{
    int64_t duration_ns = profile_get_header(series->profile)->duration_ns;
    return (uint32_t)CLAMP((duration_ns - (int64_t)SECOND_NS) / (int64_t)PYROSCOPE_STEP_NS + 1, 1, MAX_SLICES);
}

/* A value's remainder is dealt out a unit to a slice, going on where the last sample's ended, so that the slices'
 * totals differ by 1 at most. */
struct profile *series_slice(const struct series *series, uint32_t slice)
{
    const struct profile *whole = series->profile;
    struct profile *profile = profile_new();
    g_autoptr(Copier) copier = copier_new(profile, whole);
    copier_take_header(copier);
    int64_t slices = series->slices;
    struct profile_header *header = profile_header(profile);
    int64_t length_ns = header->duration_ns / slices;
    header->start_ns += length_ns * slice;
    header->duration_ns = slice + 1 < slices ? length_ns : header->duration_ns - length_ns * slice;

    uint32_t types = profile_types(whole)->len;
    bool held[G_N_ELEMENTS(series->family->types)] = {0};
    int64_t turns[G_N_ELEMENTS(held)] = {0};
    for (uint32_t type = 0; type < types; type++)
        held[type] = is_held(series, type);
    for (uint32_t number = 0; number < profile_sample_count(whole); number++) {
        struct sample sample = profile_sample(whole, number);
        int64_t shares[G_N_ELEMENTS(held)];
        for (uint32_t type = 0; type < types; type++) {
            int64_t value = sample.values[type];
            int64_t remainder = (value % slices + slices) % slices;
            int64_t share = (value - remainder) / slices + ((slice + slices - turns[type]) % slices < remainder);
            shares[type] = held[type] ? value * (slice + 1 == slices) : share;
            turns[type] = (turns[type] + remainder) % slices;
        }
        sample.values = shares;
        if (!profile_sample_is_empty(whole, &sample))
            copier_add(copier, &sample, NO_ROOT);
    }
    return profile;
}

static bool is_in_group(const struct payload *first, const struct payload *other)
{
    return g_strcmp0(payload_tag(first, TAG_SERVICE), payload_tag(other, TAG_SERVICE)) == 0 &&
           g_strcmp0(payload_tag(first, TAG_CONTAINER_ID), payload_tag(other, TAG_CONTAINER_ID)) == 0;
}

uint32_t series_group_size(const GPtrArray *batch, uint32_t first)
{
    uint32_t end = first + 1;
    while (end < batch->len && is_in_group(batch->pdata[first], batch->pdata[end]))
        end++;
    return end - first;
}

GArray *series_of_group(const GPtrArray *batch, uint32_t first, GError **error)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct series));
    g_array_set_clear_func(all, clear_series);
    for (uint32_t index = first, end = first + series_group_size(batch, first); index < end; index++) {
        const struct payload *payload = batch->pdata[index];
        g_autoptr(Profile) profile = pprof_decode(payload->pprof, error);
        if (!profile)
            return NULL;
        g_autoptr(json_t) labels = labels_of(payload);
        for (const struct family *family = FAMILIES; family < FAMILIES + FAMILY_KINDS; family++) {
            struct profile *merged = profile_for(all, payload, labels, family);
            widen_header(merged, family, profile, payload);
            add_family(merged, family, profile);
        }
    }
    for (guint index = all->len; index-- > 0;) {
        struct series *series = &g_array_index(all, struct series, index);
        if (profile_sample_count(series->profile) == 0) {
            g_array_remove_index(all, index);
        } else {
            limit_endpoints(series);
            series->slices = slices_of(series);
        }
    }
    return g_steal_pointer(&all);
}
