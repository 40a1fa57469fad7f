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

/* These come before the user's tags. One with no name is not sent. */
static const char *const KNOWN_TAGS[][2] = {
    {TAG_SERVICE, "service_name"},
    {TAG_ENV, "env"},
    {TAG_VERSION, "version"},
    {TAG_HOST, "host"},
    {TAG_NAMESPACE, "namespace"},
    {TAG_POD, "pod"},
    {TAG_CONTAINER_NAME, "container"},
    {TAG_CONTAINER_ID, "container_id"},
    {TAG_RUNTIME_VERSION, "runtime_version"},
    {TAG_RUNTIME_ID, NULL},
    {TAG_PROCESS_ID, NULL},
    {TAG_POD_UID, NULL},
    {TAG_RUNTIME_PLATFORM, NULL},
};

static const char *const SAMPLE_LABELS[] = {SENT_STATE, SENT_ENDPOINT, SENT_SPAN_ID, NULL};

/* The processes that have one set of labels. */
struct series {
    json_t *labels;
    const struct parcel *first;
    struct profile *profiles[FAMILY_KINDS];
};

struct push {
    const struct series *series;
    const struct family *family;
};

static char *shortened(const char *text, size_t max_bytes)
{
    const char *end;
    g_utf8_validate_len(text, strnlen(text, max_bytes), &end);
    return g_strndup(text, (gsize)(end - text));
}

/* A name that starts with "__" would be an order to the server. */
static char *label_name(const char *key)
{
    g_autofree char *name = g_strcanon(g_strdup(key), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    bool plain = g_ascii_isalpha(name[0]) && !g_strv_contains(SAMPLE_LABELS, name);
    return g_strdup_printf("%s%.*s", plain ? "" : "tag_", MAX_NAME_BYTES - (int)strlen("tag_"), name);
}

static bool add_label(json_t *labels, const char *name, const char *value)
{
    g_autofree char *text = shortened(value, MAX_VALUE_BYTES);
    return json_object_size(labels) < MAX_LABELS - 1 && !json_object_get(labels, name) &&
           json_object_set_new(labels, name, json_string(text)) == 0;
}

/* A tag that has no room, or whose name is taken, is counted in a label, where the user will look for it. */
static json_t *labels_of(const struct parcel *parcel)
{
    json_t *labels = json_object();
    g_autoptr(json_t) rest = json_copy(parcel->tags);
    for (size_t index = 0; index < G_N_ELEMENTS(KNOWN_TAGS); index++) {
        const char *value = parcel_tag(parcel, KNOWN_TAGS[index][0]);
        if (value && KNOWN_TAGS[index][1])
            add_label(labels, KNOWN_TAGS[index][1], value);
        json_object_del(rest, KNOWN_TAGS[index][0]);
    }
    unsigned int dropped = 0;
    const char *key;
    json_t *value;
    json_object_foreach (rest, key, value) {
        g_autofree char *name = label_name(key);
        dropped += !add_label(labels, name, json_string_value(value));
    }
    if (dropped > 0)
        json_object_set_new(labels, "dropped_tags", json_sprintf("%u", dropped));
    return labels;
}

static void free_series(gpointer data)
{
    struct series *series = data;
    json_decref(series->labels);
    for (size_t kind = 0; kind < FAMILY_KINDS; kind++)
        profile_free(series->profiles[kind]);
    g_free(series);
}

static struct series *series_for(GPtrArray *all, const struct parcel *parcel)
{
    g_autoptr(json_t) labels = labels_of(parcel);
    for (guint index = 0; index < all->len; index++) {
        struct series *series = all->pdata[index];
        if (json_equal(series->labels, labels))
            return series;
    }
    struct series *series = g_new(struct series, 1);
    *series = (struct series){.labels = g_steal_pointer(&labels), .first = parcel};
    for (size_t kind = 0; kind < FAMILY_KINDS; kind++)
        series->profiles[kind] = profile_new();
    g_ptr_array_add(all, series);
    return series;
}

static void widen_header(struct profile *to, const struct family *family, const struct profile *from,
                         const struct parcel *parcel)
{
    struct value_type type = {profile_add_string(to, family->period_name), profile_add_string(to, family->period_unit)};
    struct profile_header *header = profile_header(to);
    int64_t end_ns = MAX(header->start_ns + header->duration_ns, parcel->end_ns);
    header->start_ns = header->start_ns ? MIN(header->start_ns, parcel->start_ns) : parcel->start_ns;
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
        g_autofree char *text = shortened(profile_string(from, endpoint->text), MAX_VALUE_BYTES);
        labels[count++] = profile_text_label(to, SENT_ENDPOINT, text);
    }
    const struct label *span = profile_find_label(from, sample, LABEL_ROOT_SPAN_ID);
    if (span && span->number) {
        char text[SPAN_ID_DIGITS + 1];
        span_id_text(span->number, text);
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
    message_add_text(pair, PAIR_NAME, name);
    message_add_text(pair, PAIR_VALUE, value);
    message_move(series, SERIES_LABELS, pair);
}

static char *id_of(const struct push *push)
{
    uint8_t id[UPLOAD_ID_BYTES];
    upload_id(push->series->first, push->family->name, id);
    GString *text = g_string_new(NULL);
    for (size_t index = 0; index < sizeof(id); index++)
        g_string_append_printf(text, "%s%02x", index >= 4 && index <= 10 && index % 2 == 0 ? "-" : "", id[index]);
    return g_string_free(text, FALSE);
}

static GBytes *pack_push(GBytes *pprof, const void *context)
{
    const struct push *push = context;
    g_autoptr(GByteArray) series = g_byte_array_new();
    add_pair(series, "__name__", push->family->name);
    add_pair(series, "__delta__", "false"); /* or it would take allocations for running totals, as Go's are */
    const char *name;
    json_t *value;
    json_object_foreach (push->series->labels, name, value)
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

static void add_requests(GPtrArray *requests, const struct destination *destination, const struct series *series,
                         size_t limit)
{
    for (size_t kind = 0; kind < FAMILY_KINDS; kind++) {
        if (profile_sample_count(series->profiles[kind]) == 0)
            continue;
        struct fitting fitting = {
            .max_depth = MAX_DEPTH,
            .max_samples = MAX_SAMPLES,
            .max_encoded_bytes = MAX_PROFILE_BYTES,
            .max_packed_bytes = limit,
            .fixed_label = SENT_STATE,
            .pack = pack_push,
            .context = &(struct push){series, &FAMILIES[kind]},
        };
        struct request *request =
            request_for(destination, "application/proto", thin_to_fit(series->profiles[kind], &fitting));
        request_add_header(request, "Connect-Protocol-Version", "1");
        g_ptr_array_add(requests, request);
    }
}

static GPtrArray *encode(const struct destination *destination, struct parcel_group group, size_t limit, GError **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(free_series);
    for (size_t index = 0; index < group.count; index++) {
        const struct parcel *parcel = group.parcels[index];
        g_autoptr(Profile) profile = pprof_decode(parcel->pprof, error);
        if (!profile)
            return NULL;
        struct series *series = series_for(all, parcel);
        for (size_t kind = 0; kind < FAMILY_KINDS; kind++) {
            widen_header(series->profiles[kind], &FAMILIES[kind], profile, parcel);
            add_family(series->profiles[kind], &FAMILIES[kind], profile);
        }
    }
    GPtrArray *requests = requests_new();
    for (guint index = 0; index < all->len; index++)
        add_requests(requests, destination, all->pdata[index], limit);
    return requests;
}

static const char *path(const struct destination *destination G_GNUC_UNUSED)
{
    return "/push.v1.PusherService/Push";
}

static bool same_tag(const struct parcel *one, const struct parcel *other, const char *key)
{
    return g_strcmp0(parcel_tag(one, key), parcel_tag(other, key)) == 0;
}

static size_t group_size(struct parcel_group rest)
{
    size_t count = 1;
    while (count < rest.count && same_tag(rest.parcels[0], rest.parcels[count], TAG_SERVICE) &&
           same_tag(rest.parcels[0], rest.parcels[count], TAG_CONTAINER_ID))
        count++;
    return count;
}

const struct protocol PYROSCOPE_PROTOCOL = {path, MAX_PROFILE_BYTES, group_size, encode};
