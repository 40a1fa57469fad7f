#include "export/backends/protocol.h"

static const struct protocol *const PROTOCOLS[DESTINATION_KINDS] = {
    [DESTINATION_DATADOG] = &DATADOG_PROTOCOL,
    [DESTINATION_PYROSCOPE] = &PYROSCOPE_PROTOCOL,
    [DESTINATION_OTLP] = &OTLP_PROTOCOL,
};

void upload_reset(struct upload *upload)
{
    const struct protocol *protocol = PROTOCOLS[upload->destination->kind];
    uint64_t chosen = upload->destination->max_upload_bytes;
    upload->limit = chosen || !protocol ? chosen : protocol->max_upload_bytes;
    upload->first = UINT32_MAX;
}

struct upload upload_for(const struct destination *destination, const GPtrArray *batch)
{
    struct upload upload = {.destination = destination,
                            .batch = batch,
                            .count = 1,
                            .headers = g_ptr_array_new_with_free_func(g_free),
                            .bodies = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    upload_reset(&upload);
    return upload;
}

void upload_clear(struct upload *upload)
{
    g_ptr_array_unref(upload->headers);
    g_ptr_array_unref(upload->bodies);
}

/* A line break in a value would start a header of its own. */
void upload_add_header(struct upload *upload, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(upload->headers, g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' '));
}

bool upload_encode(struct upload *upload, uint32_t first, GError **error)
{
    upload->first = first;
    upload->count = 1;
    g_ptr_array_set_size(upload->headers, 0);
    g_ptr_array_set_size(upload->bodies, 0);
    g_autofree char *bearer =
        upload->destination->token ? g_strconcat("Bearer ", upload->destination->token, NULL) : NULL;
    upload_add_header(upload, "Authorization", bearer);
    upload_add_header(upload, "X-Scope-OrgID", upload->destination->tenant);
    return PROTOCOLS[upload->destination->kind]->encode(upload, upload->batch->pdata[first], error);
}

const char *upload_path(const struct destination *destination)
{
    return destination->api_key ? DATADOG_INTAKE_PATH : PROTOCOLS[destination->kind]->path;
}
