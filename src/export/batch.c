#include "export/batch.h"

static void free_payload(gpointer data)
{
    struct payload *payload = data;
    json_decref(payload->tags);
    json_decref(payload->libraries);
    json_decref(payload->datadog_tags);
    g_bytes_unref(payload->pprof);
    g_free(payload);
}

GPtrArray *batch_new(void)
{
    return g_ptr_array_new_with_free_func(free_payload);
}

void batch_add(GPtrArray *batch, const struct payload *payload)
{
    g_ptr_array_add(batch, g_memdup2(payload, sizeof(*payload)));
}
