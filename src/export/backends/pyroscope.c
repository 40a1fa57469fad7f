/* Pyroscope's push API. Each set of labels is a series that the server must keep, so workers that differ only in their
 * ids are merged, and few labels are sent. A request holds one family of types for one set of labels, since the server
 * may take some of a request's profiles and refuse the rest. */
#include "export/backends/conventions.h"
#include "export/backends/protocol.h"
#include "export/backends/thin.h"
#include "format/pprof/compression.h"
#include "format/pprof/message.h"
#include "format/pprof/pprof.h"
#include "profile/copy.h"
#include "profile/labels.h"

#include <string.h>

/* The server's defaults. It allows a profile 4 MiB, but its rate limiter never passes one over its burst of 2 MiB. */
enum {
    MAX_PROFILE_BYTES = 2 * 1000 * 1000,
    MAX_SAMPLES = 16000,
    MAX_DEPTH = 1000,
    MAX_NAME_BYTES = 1024,
    MAX_VALUE_BYTES = 2048,
    MAX_LABELS = 24, /* of its 30; the rest are for the profile's name, a sample's labels and the server's own */
};

enum field {
    REQUEST_SERIES = 1,
    SERIES_LABELS = 1,
    SERIES_SAMPLES = 2,
    PAIR_NAME = 1,
    PAIR_VALUE = 2,
    SAMPLE_PROFILE = 1,
    SAMPLE_ID = 2,
};

#define SENT_STATE "state"
#define SENT_ENDPOINT "trace_endpoint"
#define SENT_SPAN_ID "span_id"

static const char *const SAMPLE_LABELS[] = {SENT_STATE, SENT_ENDPOINT, SENT_SPAN_ID, NULL};

/* One family of types, from the processes that have one set of labels. It makes one request. */
struct series {
    json_t *labels;
    const struct payload *first;
    const struct family *family;
    struct profile *profile;
};

/* To MAX_VALUE_BYTES, between two characters. */
static char *shortened(const char *text)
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
    g_array_append_vals(all, &(struct series){json_incref(labels), payload, family, profile_new()}, 1);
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
        labels[count++] = profile_text_label(to, SENT_STATE, profile_string(from, state->text));
    const struct label *endpoint = profile_find_label(from, sample, LABEL_ENDPOINT);
    if (endpoint && endpoint->text) {
        g_autofree char *text = shortened(profile_string(from, endpoint->text));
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

static void add_pair(GByteArray *series, const char *name, const char *value)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();
    g_autofree char *text = shortened(value);
    message_add_text(pair, PAIR_NAME, name);
    message_add_text(pair, PAIR_VALUE, text);
    message_move(series, SERIES_LABELS, pair);
}

static char *id_of(const struct series *series)
{
    uint8_t id[UPLOAD_ID_BYTES];
    upload_id(series->first, series->family->name, id);
    GString *text = g_string_new(NULL);
    for (size_t index = 0; index < sizeof(id); index++)
        g_string_append_printf(text, "%s%02x", index >= 4 && index <= 10 && index % 2 == 0 ? "-" : "", id[index]);
    return g_string_free(text, FALSE);
}

static GBytes *pack_push(GBytes *pprof, const void *context)
{
    const struct series *push = context;
    g_autoptr(GByteArray) series = g_byte_array_new();
    add_pair(series, "__name__", push->family->name);
    add_pair(series, "__delta__", "false"); /* or it would take allocations for running totals, as Go's are */
    const char *name;
    json_t *value;
    json_object_foreach (push->labels, name, value)
        add_pair(series, name, json_string_value(value));

    g_autoptr(GBytes) compressed = compress_gzip(pprof);
    g_autofree char *id = id_of(push);
    g_autoptr(GByteArray) sample = g_byte_array_new();
    message_add_bytes(sample, SAMPLE_PROFILE, g_bytes_get_data(compressed, NULL), g_bytes_get_size(compressed));
    message_add_text(sample, SAMPLE_ID, id);
    message_move(series, SERIES_SAMPLES, sample);

    GByteArray *body = g_byte_array_new();
    message_move(body, REQUEST_SERIES, series);
    return g_byte_array_free_to_bytes(body);
}

static bool is_in_group(const struct payload *first, const struct payload *other)
{
    return g_strcmp0(payload_tag(first, TAG_SERVICE), payload_tag(other, TAG_SERVICE)) == 0 &&
           g_strcmp0(payload_tag(first, TAG_CONTAINER_ID), payload_tag(other, TAG_CONTAINER_ID)) == 0;
}

static bool merge_group(const struct upload *upload, GArray *all, GError **error)
{
    for (uint32_t index = 0; index < upload->count; index++) {
        const struct payload *payload = upload->batch->pdata[upload->first + index];
        g_autoptr(Profile) profile = pprof_decode(payload->pprof, error);
        if (!profile)
            return false;
        g_autoptr(json_t) labels = labels_of(payload);
        for (const struct family *family = FAMILIES; family < FAMILIES + FAMILY_KINDS; family++) {
            struct profile *merged = profile_for(all, payload, labels, family);
            widen_header(merged, family, profile, payload);
            add_family(merged, family, profile);
        }
    }
    return true;
}

static bool encode(struct upload *upload, const struct payload *first, GError **error)
{
    while (upload->first + upload->count < upload->batch->len &&
           is_in_group(first, upload->batch->pdata[upload->first + upload->count]))
        upload->count++;
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct series));
    g_array_set_clear_func(all, clear_series);
    if (!merge_group(upload, all, error))
        return false;

    upload_add_header(upload, "Content-Type", "application/proto");
    upload_add_header(upload, "Connect-Protocol-Version", "1");
    for (guint index = 0; index < all->len; index++) {
        const struct series *series = &g_array_index(all, struct series, index);
        struct fitting fitting = {
            .max_depth = MAX_DEPTH,
            .max_samples = MAX_SAMPLES,
            .max_encoded_bytes = MAX_PROFILE_BYTES,
            .max_packed_bytes = upload->limit,
            .fixed_label = SENT_STATE,
            .pack = pack_push,
            .context = series,
        };
        if (profile_sample_count(series->profile) > 0)
            g_ptr_array_add(upload->bodies, thin_to_fit(series->profile, &fitting));
    }
    return true;
}

const struct protocol PYROSCOPE_PROTOCOL = {"/push.v1.PusherService/Push", MAX_PROFILE_BYTES, encode};
