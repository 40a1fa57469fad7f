#include "export/backends/protocol.h"

static const struct protocol *const PROTOCOLS[DESTINATION_KINDS] = {
    [DESTINATION_DATADOG] = &DATADOG_PROTOCOL,
    [DESTINATION_PYROSCOPE] = &PYROSCOPE_PROTOCOL,
    [DESTINATION_OTLP] = &OTLP_PROTOCOL,
};

void upload_reset_limit(struct upload *upload)
{
    const struct protocol *protocol = PROTOCOLS[upload->destination->kind];
    uint64_t chosen = upload->destination->max_upload_bytes;
    upload->limit = chosen || !protocol ? chosen : protocol->max_upload_bytes;
}

struct upload upload_for(const struct destination *destination, const GPtrArray *batch, GHashTable *taken)
{
    struct upload upload = {.destination = destination,
                            .batch = batch,
                            .taken = taken,
                            .refused = g_new0(bool, batch->len),
                            .headers = g_ptr_array_new_with_free_func(g_free),
                            .parts = g_array_new(FALSE, FALSE, sizeof(struct upload_part))};
    upload_reset_limit(&upload);
    return upload;
}

void upload_clear(struct upload *upload)
{
    if (upload->kept)
        PROTOCOLS[upload->destination->kind]->free_kept(upload->kept);
    g_free(upload->refused);
    g_ptr_array_unref(upload->headers);
    g_bytes_unref(upload->body);
    g_array_unref(upload->parts);
}

/* A line break in a value would start a header of its own. */
void upload_add_header(struct upload *upload, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(upload->headers, g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' '));
}

bool upload_encode(struct upload *upload, struct progress from, GError **error)
{
    upload->from = from;
    upload->to = (struct progress){.payload = from.payload + 1};
    g_ptr_array_set_size(upload->headers, 0);
    g_clear_pointer(&upload->body, g_bytes_unref);
    g_array_set_size(upload->parts, 0);
    g_autofree char *bearer =
        upload->destination->token ? g_strconcat("Bearer ", upload->destination->token, NULL) : NULL;
    upload_add_header(upload, "Authorization", bearer);
    upload_add_header(upload, "X-Scope-OrgID", upload->destination->tenant);
    return PROTOCOLS[upload->destination->kind]->encode(upload, upload->batch->pdata[from.payload], error);
}

char *upload_read_answer(struct upload *upload, GBytes *answer, struct outcome *outcome)
{
    const struct protocol *protocol = PROTOCOLS[upload->destination->kind];
    return protocol->read_answer ? protocol->read_answer(upload, answer, outcome) : NULL;
}

void upload_give_up(struct upload *upload)
{
    if (upload->parts->len == 0)
        upload->refused[upload->from.payload] = true;
    for (guint index = 0; index < upload->parts->len; index++) {
        const struct upload_part *part = &g_array_index(upload->parts, struct upload_part, index);
        for (uint32_t offset = 0; offset < part->count && !g_hash_table_contains(upload->taken, part->id); offset++)
            upload->refused[part->payload + offset] = true;
    }
}

const char *upload_path(const struct destination *destination)
{
    return destination->api_key ? DATADOG_INTAKE_PATH : PROTOCOLS[destination->kind]->path;
}
