/* Datadog's profile intake, as its own Ruby client speaks it: a form for each process, of an event and attachments. */
#include "export/backends/protocol.h"
#include "export/backends/thin.h"
#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"
#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "profile/variance.h"
#include "util/clock.h"
#include "util/version.h"

#include <string.h>

#define PROFILE_FILE "profile.pprof"
#define PROVENANCE_FILE "code-provenance.json"
#define METRICS_FILE "metrics.json"
#define SKIPPED_CLASS "(Skipped Samples)"

enum {
    MAX_UPLOAD_BYTES = 10 * 1000 * 1000
};

/* Datadog's client puts these in a frame's file, and leaves the name empty. */
static const char *const NAMELESS_FRAMES[] = {FRAME_GARBAGE_COLLECTION, FRAME_NATIVE, FRAME_SKIPPED, NULL};

/* The tags say which process it is, and a title may be a command line, which must not leave the host. */
static const char *const UNSENT_LABELS[] = {
    LABEL_PID, LABEL_PROCESS_NAME, LABEL_CONTAINER_ID, LABEL_TRACE_ID, LABEL_POLLED, LABEL_REQUEST_MS, NULL};

/* The labels of that client's virtual threads. Each list of keys and values ends with NULL. */
static const char *const GC_LABELS[] = {LABEL_THREAD_ID, "GC", LABEL_THREAD_NAME, FRAME_GARBAGE_COLLECTION, NULL};
static const char *const SKIPPED_LABELS[] = {
    LABEL_THREAD_ID, "SS", LABEL_THREAD_NAME, FRAME_SKIPPED, LABEL_CLASS, SKIPPED_CLASS, NULL,
};
static const char *const NO_LABELS[] = {NULL};

struct form {
    const struct payload *payload;
    const struct profile *profile;
    const char *boundary;
};

static const char *const *virtual_labels(const struct profile *profile, const struct sample *sample)
{
    const struct function *leaf = sample->location_count ? profile_function_at(profile, sample->locations[0]) : NULL;
    if (!leaf || leaf->file)
        return NO_LABELS;
    const char *name = profile_string(profile, leaf->name);
    return strcmp(name, FRAME_GARBAGE_COLLECTION) == 0 ? GC_LABELS
           : strcmp(name, FRAME_SKIPPED) == 0          ? SKIPPED_LABELS
                                                       : NO_LABELS;
}

static bool has_key(const char *const *pairs, const char *key)
{
    while (*pairs && strcmp(*pairs, key) != 0)
        pairs += 2;
    return *pairs;
}

static void choose_labels(struct profile *to, const struct profile *from, const struct sample *sample, GArray *labels)
{
    const char *const *pairs = virtual_labels(from, sample);
    g_array_set_size(labels, 0);
    for (size_t index = 0; index < sample->label_count; index++) {
        const char *key = profile_string(from, sample->labels[index].key);
        if (g_strv_contains(UNSENT_LABELS, key) || has_key(pairs, key))
            continue;
        struct label label = profile_text_label(to, key, profile_string(from, sample->labels[index].text));
        label.number = sample->labels[index].number;
        g_array_append_val(labels, label);
    }
    for (; *pairs; pairs += 2) {
        struct label label = profile_text_label(to, pairs[0], pairs[1]);
        g_array_append_val(labels, label);
    }
}

/* Gives, for each type of `to`, its number in `from`. */
static uint32_t *copy_header_and_types(struct profile *to, const struct profile *from)
{
    struct profile_header *header = profile_header(to);
    *header = *profile_get_header(from);
    header->period_type.name = profile_add_string(to, profile_string(from, header->period_type.name));
    header->period_type.unit = profile_add_string(to, profile_string(from, header->period_type.unit));
    header->default_type = 0;
    uint32_t *sources = g_new0(uint32_t, profile_types(from)->len);
    for (uint32_t type = 0; type < profile_types(from)->len; type++)
        if (!type_is_variance(profile_type_name(from, type)))
            sources[profile_add_type(to, profile_type_name(from, type), profile_type_unit(from, type))] = type;
    return sources;
}

/* Maps each location to itself, or to a new one for NAMELESS_FRAMES. It must come before the copier is made, which
 * sizes its tables by `from`. */
static uint32_t *map_locations(struct profile *from)
{
    uint32_t count = profile_location_count(from);
    uint32_t *locations = g_new(uint32_t, count);
    for (uint32_t number = 0; number < count; number++) {
        const struct function *function = profile_function_at(from, number);
        bool nameless = !function->file && g_strv_contains(NAMELESS_FRAMES, profile_string(from, function->name));
        locations[number] =
            nameless ? profile_add_numbered_location(from, &(struct function){.file = function->name}, 0) : number;
    }
    return locations;
}

static struct profile *convert(struct profile *from)
{
    g_autofree uint32_t *locations = map_locations(from);
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    struct profile *to = profile_new();
    g_autofree uint32_t *sources = copy_header_and_types(to, from);
    g_autofree int64_t *values = g_new(int64_t, profile_types(to)->len);
    g_autoptr(Copier) copier = copier_new_untyped(to, from);
    copier_take_comments(copier);
    for (uint32_t number = 0; number < profile_sample_count(from); number++) {
        struct sample sample = profile_sample(from, number);
        choose_labels(to, from, &sample, labels);
        for (uint32_t type = 0; type < profile_types(to)->len; type++)
            values[type] = sample.values[sources[type]];
        g_array_set_size(stack, (guint)sample.location_count);
        for (size_t depth = 0; depth < sample.location_count; depth++)
            g_array_index(stack, uint32_t, depth) = locations[sample.locations[depth]];
        copier_add_stack(copier, &(struct sample){(const uint32_t *)(void *)stack->data, stack->len,
                                                  (const struct label *)(void *)labels->data, labels->len, values});
    }
    return to;
}

static json_t *time_of(int64_t epoch_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(epoch_ns / (int64_t)SECOND_NS);
    g_autofree char *seconds = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");
    return json_sprintf("%s.%09dZ", seconds, (int)(epoch_ns % (int64_t)SECOND_NS));
}

static json_t *tags_of(const struct payload *payload)
{
    g_autoptr(json_t) tags = json_copy(payload->tags);
    json_object_update(tags, payload->datadog_tags);
    json_object_update_new(tags, json_pack("{ss ss ss ss so}", "language", "ruby", "runtime", "ruby", "runtime_engine",
                                           "ruby", "profiler_version", RBPROF_VERSION, "profile_seq",
                                           json_sprintf("%u", payload->sequence)));
    g_autoptr(GString) text = g_string_new(NULL);
    const char *key;
    json_t *value;
    json_object_foreach (tags, key, value) {
        if (key[0] != ':' && !g_str_has_suffix(json_string_value(value), ":"))
            g_string_append_printf(text, "%s%s:%s", text->len ? "," : "", key, json_string_value(value));
    }
    return json_string(text->str);
}

static json_t *info_of(const struct payload *payload)
{
    return json_pack("{s{ss? ss?} s{ss ss? ss?} s{ss? ss? ss?} s{ss}}", "platform", "container_id",
                     payload_tag(payload, TAG_CONTAINER_ID), "hostname", payload_tag(payload, TAG_HOST), "runtime",
                     "engine", "ruby", "version", payload_tag(payload, TAG_RUNTIME_VERSION), "platform",
                     payload_tag(payload, TAG_RUNTIME_PLATFORM), "application", "env", payload_tag(payload, TAG_ENV),
                     "service", payload_tag(payload, TAG_SERVICE), "version", payload_tag(payload, TAG_VERSION),
                     "profiler", "version", RBPROF_VERSION);
}

static json_t *event_of(const struct payload *payload)
{
    return json_pack("{s[sss] so so so sn ss ss s{} so}", "attachments", METRICS_FILE, PROVENANCE_FILE, PROFILE_FILE,
                     "tags_profiler", tags_of(payload), "start", time_of(payload->start_ns), "end",
                     time_of(payload->end_ns), "endpoint_counts", "family", "ruby", "version", "4", "internal", "info",
                     info_of(payload));
}

static json_t *metrics_of(const struct payload *payload, const struct profile *profile)
{
    g_autofree char *key = g_strconcat(COMMENT_GVL_WAIT, payload_tag(payload, TAG_PROCESS_ID), NULL);
    const char *wait_ns = comment_of(profile, key);
    return wait_ns
               ? json_pack("[[sI]]", "ruby_global_lock_wait_time_total", (json_int_t)g_ascii_strtoll(wait_ns, NULL, 10))
               : json_array();
}

static void add_part(GString *body, const char *boundary, const char *disposition, GBytes *content)
{
    g_string_append_printf(body, "--%s\r\nContent-Disposition: form-data; %s\r\n\r\n", boundary, disposition);
    g_string_append_len(body, g_bytes_get_data(content, NULL), (gssize)g_bytes_get_size(content));
    g_string_append(body, "\r\n");
}

static void add_attachment(GString *body, const char *boundary, const char *name, GBytes *content)
{
    g_autofree char *disposition = g_strdup_printf("name=\"%s\"; filename=\"%s\"", name, name);
    g_autoptr(GBytes) compressed = compress_zstd(content);
    add_part(body, boundary, disposition, compressed);
}

static GBytes *bytes_of(json_t *taken)
{
    char *text = json_dumps(taken, JSON_COMPACT);
    json_decref(taken);
    return g_bytes_new_with_free_func(text, strlen(text), free, text);
}

static GBytes *pack_form(GBytes *pprof, const void *context)
{
    const struct form *form = context;
    g_autoptr(GBytes) event = bytes_of(event_of(form->payload));
    g_autoptr(GBytes) metrics = bytes_of(metrics_of(form->payload, form->profile));
    g_autoptr(GBytes) provenance = bytes_of(json_pack("{sO}", "v1", form->payload->libraries));
    GString *body = g_string_new(NULL);
    add_part(body, form->boundary, "name=\"event\"; filename=\"event.json\"\r\nContent-Type: application/json", event);
    add_attachment(body, form->boundary, METRICS_FILE, metrics);
    add_attachment(body, form->boundary, PROVENANCE_FILE, provenance);
    add_attachment(body, form->boundary, PROFILE_FILE, pprof);
    g_string_append_printf(body, "--%s--\r\n", form->boundary);
    return g_string_free_to_bytes(body);
}

static bool encode(struct upload *upload, const struct payload *payload, GError **error)
{
    g_autoptr(Profile) recorded = pprof_decode(payload->pprof, error);
    if (!recorded)
        return false;
    g_autoptr(Profile) profile = convert(recorded);

    /* Random, so that no name from a target can hold it. */
    g_autofree char *boundary = g_uuid_string_random();
    struct form form = {payload, profile, boundary};
    struct fitting fitting = {.max_packed_bytes = upload->limit, .pack = pack_form, .context = &form};
    upload->body = thin_to_fit(profile, &fitting);

    const char *container = payload_tag(payload, TAG_CONTAINER_ID);
    g_autofree char *entity = container ? g_strconcat("ci-", container, NULL) : NULL;
    g_autofree char *type = g_strconcat("multipart/form-data; boundary=", boundary, NULL);
    upload_add_header(upload, "Content-Type", type);
    upload_add_header(upload, "DD-EVP-ORIGIN", "rbprof-bpf");
    upload_add_header(upload, "DD-EVP-ORIGIN-VERSION", RBPROF_VERSION);
    upload_add_header(upload, "DD-API-KEY", upload->destination->api_key);
    upload_add_header(upload, "Datadog-Container-ID", container);
    upload_add_header(upload, "Datadog-Entity-ID", entity);
    return true;
}

const struct protocol DATADOG_PROTOCOL = {
    .path = "/profiling/v1/input", .max_upload_bytes = MAX_UPLOAD_BYTES, .encode = encode};
