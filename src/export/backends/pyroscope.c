/* Pyroscope's push API. The server holds each request until its next flush, 500 ms apart, so a request is filled with
 * as many series as it takes at once. It judges each of them on its own, and its error names those that failed. */
#include "export/backends/protocol.h"
#include "export/backends/series.h"
#include "export/backends/thin.h"
#include "format/pprof/message.h"

#include <string.h>

#define FAILED " failed: " /* in its error, between a profile's id and the reason */

/* The server's defaults. */
enum {
    /* Before compression, and with the labels. Its rate limiter never passes more than its burst of 2 MiB at once. */
    MAX_REQUEST_BYTES = 2 * 1000 * 1000,
    MAX_SERIES = 256, /* more would wait for another flush */
    MAX_SAMPLES = 16000,
    MAX_DEPTH = 1000,
};

enum {
    SLICE_UNIT =
        1 << 20,        /* a progress's part is: the group's series that were sent + SLICE_UNIT * slices of the next */
    FRAMING_BYTES = 64, /* a series' id, and the tags and lengths of its fields */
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

/* The group that the last request ended in. */
struct group {
    uint32_t first;
    uint32_t count;
    GArray *series;
};

struct request {
    GByteArray *body;
    size_t plain_bytes;
};

static void free_group(gpointer data)
{
    struct group *group = data;
    g_array_unref(group->series);
    g_free(group);
}

static const struct group *group_at(struct upload *upload, uint32_t first, GError **error)
{
    const struct group *last = upload->kept;
    if (last && last->first == first)
        return last;
    g_clear_pointer(&upload->kept, free_group);
    GArray *series = series_of_group(upload->batch, first, error);
    if (series)
        upload->kept =
            g_memdup2(&(struct group){first, series_group_size(upload->batch, first), series}, sizeof(struct group));
    return upload->kept;
}

static void add_pair(GByteArray *series, const char *name, const char *value)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();
    g_autofree char *text = series_label_value(value);
    message_add_text(pair, PAIR_NAME, name);
    message_add_text(pair, PAIR_VALUE, text);
    message_move(series, SERIES_LABELS, pair);
}

static void add_labels(GByteArray *message, const struct series *series)
{
    add_pair(message, "__name__", series->family->name);
    add_pair(message, "__delta__", "false"); /* or it would take allocations for running totals, as Go's are */
    const char *name;
    json_t *value;
    json_object_foreach (series->labels, name, value)
        add_pair(message, name, json_string_value(value));
}

static void write_id(const struct series *series, uint32_t slice, char text[UPLOAD_ID_TEXT_BYTES])
{
    g_autofree char *name = g_strdup_printf("%s %u", series->family->name, slice);
    uint8_t id[UPLOAD_ID_BYTES];
    upload_id(series->first, name, id);
    for (size_t index = 0; index < sizeof(id); index++)
        text += g_snprintf(text, sizeof("-00"), "%s%02x", index >= 4 && index <= 10 && index % 2 == 0 ? "-" : "",
                           id[index]);
}

/* A gzip stream ends with it. */
static size_t inflated_size(GBytes *gzipped)
{
    uint32_t size;
    memcpy(&size, (const char *)g_bytes_get_data(gzipped, NULL) + g_bytes_get_size(gzipped) - sizeof(size),
           sizeof(size));
    return GUINT32_FROM_LE(size);
}

/* False if the request has no room for it. Each is thinned to fit a request of its own, and no further. */
static bool add_slice(struct upload *upload, struct request *request, const struct group *group,
                      const struct series *series, uint32_t slice)
{
    struct upload_part part = {.payload = group->first, .count = group->count};
    write_id(series, slice, part.id);
    if (g_hash_table_contains(upload->taken, part.id))
        return true;
    if (upload->parts->len == MAX_SERIES)
        return false;
    g_autoptr(Profile) sliced = series->slices > 1 ? series_slice(series, slice) : NULL;
    if (sliced && profile_sample_count(sliced) == 0)
        return true;

    g_autoptr(GByteArray) message = g_byte_array_new();
    add_labels(message, series);
    size_t overhead = message->len + FRAMING_BYTES;
    struct fitting fitting = {
        .max_depth = MAX_DEPTH,
        .max_samples = MAX_SAMPLES,
        .max_encoded_bytes = MAX_REQUEST_BYTES - overhead,
        .max_packed_bytes = MAX(upload->limit, overhead + 1) - overhead,
        .fixed_label = SERIES_STATE,
    };
    g_autoptr(GBytes) pprof = thin_to_fit(sliced ? sliced : series->profile, &fitting);
    request->plain_bytes += overhead + inflated_size(pprof);
    if (upload->parts->len > 0 && (request->plain_bytes > MAX_REQUEST_BYTES ||
                                   request->body->len + overhead + g_bytes_get_size(pprof) > upload->limit))
        return false;

    g_autoptr(GByteArray) sample = g_byte_array_new();
    message_add_bytes(sample, SAMPLE_PROFILE, g_bytes_get_data(pprof, NULL), g_bytes_get_size(pprof));
    message_add_text(sample, SAMPLE_ID, part.id);
    message_move(message, SERIES_SAMPLES, sample);
    message_move(request->body, REQUEST_SERIES, message);
    g_array_append_val(upload->parts, part);
    return true;
}

/* Moves the upload's `to` through the group. False if the request is full before its end. */
static bool add_group(struct upload *upload, struct request *request, const struct group *group)
{
    uint32_t *part = &upload->to.part;
    for (uint32_t index = *part % SLICE_UNIT; index < group->series->len; *part = ++index) {
        const struct series *series = &g_array_index(group->series, struct series, index);
        for (; *part / SLICE_UNIT < series->slices; *part += SLICE_UNIT)
            if (!add_slice(upload, request, group, series, *part / SLICE_UNIT))
                return false;
    }
    upload->to = (struct progress){.payload = group->first + group->count};
    return true;
}

/* A group that cannot be read ends a request, and fails the next. */
static bool encode(struct upload *upload, const struct payload *payload G_GNUC_UNUSED, GError **error)
{
    const struct group *group = group_at(upload, upload->from.payload, error);
    if (!group) {
        upload->to.payload = upload->from.payload + series_group_size(upload->batch, upload->from.payload);
        return false;
    }
    struct request request = {.body = g_byte_array_new()};
    upload->to = upload->from;
    while (group && add_group(upload, &request, group) && upload->to.payload < upload->batch->len)
        group = group_at(upload, upload->to.payload, NULL);

    upload_add_header(upload, "Content-Type", "application/proto");
    upload_add_header(upload, "Connect-Protocol-Version", "1");
    g_autoptr(GBytes) body = g_byte_array_free_to_bytes(request.body);
    upload->body = upload->parts->len > 0 ? g_steal_pointer(&body) : NULL;
    return true;
}

/* The status is that of the first series to fail, and the others may have failed for a reason that passes. */
static char *read_answer(struct upload *upload, GBytes *answer, struct outcome *outcome)
{
    g_autoptr(json_t) error = json_loadb(g_bytes_get_data(answer, NULL), g_bytes_get_size(answer), 0, NULL);
    const char *message = outcome->kind == OUTCOME_SENT ? NULL : json_text_at(error, "message");
    g_autoptr(GPtrArray) unnamed = g_ptr_array_new();
    for (guint index = 0; message && index < upload->parts->len; index++) {
        char *id = g_array_index(upload->parts, struct upload_part, index).id;
        if (!strstr(message, id))
            g_ptr_array_add(unnamed, id);
    }
    if (!message || unnamed->len == upload->parts->len)
        return g_strdup(message);

    for (guint index = 0; index < unnamed->len; index++)
        g_hash_table_add(upload->taken, g_strdup(unnamed->pdata[index]));
    outcome->partial = unnamed->len > 0;
    if (strstr(message, FAILED "resource_exhausted") || strstr(message, FAILED "unavailable"))
        outcome->kind = OUTCOME_FAILED;
    const char *reason = strstr(message, FAILED);
    return g_strdup(reason ? reason + strlen(FAILED) : message);
}

const struct protocol PYROSCOPE_PROTOCOL = {"/push.v1.PusherService/Push", MAX_REQUEST_BYTES, encode, read_answer,
                                            free_group};
