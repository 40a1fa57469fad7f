#include "export/backends/protocol.h"

/* A line break in a value would start a header of its own. */
void request_add_header(struct request *request, const char *name, const char *value)
{
    g_ptr_array_add(request->headers, g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' '));
}

struct request *request_for(const struct destination *destination, const char *content_type, GBytes *body)
{
    struct request *request = g_new(struct request, 1);
    *request = (struct request){g_ptr_array_new_with_free_func(g_free), body};
    request_add_header(request, "Content-Type", content_type);
    if (destination->tenant)
        request_add_header(request, "X-Scope-OrgID", destination->tenant);
    return request;
}

static void free_request(gpointer data)
{
    struct request *request = data;
    g_ptr_array_unref(request->headers);
    g_bytes_unref(request->body);
    g_free(request);
}

GPtrArray *requests_new(void)
{
    return g_ptr_array_new_with_free_func(free_request);
}

size_t group_of_one(struct parcel_group rest G_GNUC_UNUSED)
{
    return 1;
}
