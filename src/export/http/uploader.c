#include "export/http/uploader.h"

#include "export/http/http.h"
#include "util/os/log.h"

enum {
    STATUS_TOO_LARGE = 413,
    MOST_SMALLER_TRIES = 5,
    LEAST_LIMIT_BYTES = 1024,
};

struct uploader {
    const struct destination *destination;
    const struct protocol *protocol;
    struct http *http;
    uint64_t next_warning_ns;

    /* These last for one batch, so that one stray 413 does not thin profiles for good. */
    size_t limit;
    struct parcel_group group;
    GPtrArray *requests; /* the group's */
};

static const struct protocol *const PROTOCOLS[DESTINATION_KINDS] = {
    [DESTINATION_DATADOG] = &DATADOG_PROTOCOL,
    [DESTINATION_PYROSCOPE] = &PYROSCOPE_PROTOCOL,
    [DESTINATION_OTLP] = &OTLP_PROTOCOL,
};

static size_t full_limit(const struct uploader *uploader)
{
    uint64_t chosen = uploader->destination->max_upload_bytes;
    return chosen ? chosen : uploader->protocol->max_upload_bytes;
}

struct uploader *uploader_new(const struct destination *destination, GError **error)
{
    const struct protocol *protocol = PROTOCOLS[destination->kind];
    struct http *http = http_new(destination, protocol->path(destination), error);
    if (!http)
        return NULL;
    struct uploader *uploader = g_new(struct uploader, 1);
    *uploader = (struct uploader){.destination = destination, .protocol = protocol, .http = http};
    uploader->limit = full_limit(uploader);
    return uploader;
}

void uploader_forget(struct uploader *uploader)
{
    g_clear_pointer(&uploader->requests, g_ptr_array_unref);
    uploader->limit = full_limit(uploader);
}

void uploader_free(struct uploader *uploader)
{
    if (!uploader)
        return;
    uploader_forget(uploader);
    http_free(uploader->http);
    g_free(uploader);
}

void uploader_disconnect(struct uploader *uploader)
{
    http_disconnect(uploader->http);
}

void uploader_cancel(struct uploader *uploader)
{
    http_cancel(uploader->http);
}

static bool encode(struct uploader *uploader, GError **error)
{
    g_clear_pointer(&uploader->requests, g_ptr_array_unref);
    uploader->requests = uploader->protocol->encode(uploader->destination, uploader->group, uploader->limit, error);
    return uploader->requests != NULL;
}

static size_t body_bytes(const struct uploader *uploader, uint32_t request)
{
    return g_bytes_get_size(((const struct request *)uploader->requests->pdata[request])->body);
}

/* The limit may be far above the request's size, or count it uncompressed, so one halving may change nothing. */
static bool shrink(struct uploader *uploader, uint32_t request)
{
    size_t refused_bytes = body_bytes(uploader, request);
    while (uploader->limit / 2 >= LEAST_LIMIT_BYTES) {
        uploader->limit /= 2;
        if (!encode(uploader, NULL) || request >= uploader->requests->len)
            return false;
        if (body_bytes(uploader, request) < refused_bytes)
            return true;
    }
    return false;
}

static enum fate judge(int status)
{
    if (status / 100 == 2)
        return FATE_SENT;
    if (status == 0 || status == 408 || status == 429 || status >= 500)
        return FATE_FAILED;
    return status == 401 || status == 403 || status == 407 ? FATE_DENIED : FATE_REFUSED;
}

static struct outcome outcome_of(const struct response *response)
{
    struct outcome outcome = {.fate = judge(response->status),
                              .retry_after_ns = response->retry_after_ns,
                              .cause = response->status ? response->status : response->cause};
    if (response->status == 0)
        g_strlcpy(outcome.reason, response->text, sizeof(outcome.reason));
    else
        g_snprintf(outcome.reason, sizeof(outcome.reason), "HTTP %d%s%s%s", response->status,
                   response->status / 100 == 3 ? ", a redirect, which is not followed" : "",
                   response->text[0] ? ": " : "", response->text);
    return outcome;
}

static struct outcome post(struct uploader *uploader, uint32_t request)
{
    struct response response = http_post(uploader->http, uploader->requests->pdata[request]);
    uint32_t tries = 0;
    for (; response.status == STATUS_TOO_LARGE && tries < MOST_SMALLER_TRIES && shrink(uploader, request); tries++)
        response = http_post(uploader->http, uploader->requests->pdata[request]);

    struct outcome outcome = outcome_of(&response);
    if (response.status == STATUS_TOO_LARGE) {
        uploader_forget(uploader);
        return outcome;
    }
    if (outcome.fate != FATE_SENT)
        return outcome;
    outcome.bytes = body_bytes(uploader, request);
    if (tries > 0 && log_is_due(&uploader->next_warning_ns))
        log_warning("%s: an upload was too large (HTTP 413), and was taken when thinned; set max_upload_size to %zu "
                    "bytes or less",
                    uploader->destination->name, uploader->limit);
    return outcome;
}

struct outcome uploader_send(struct uploader *uploader, struct parcel_group rest, uint32_t request,
                             struct consignment *size)
{
    g_autoptr(GError) error = NULL;
    if (!uploader->requests || uploader->group.parcels != rest.parcels) {
        uploader->group = (struct parcel_group){rest.parcels, uploader->protocol->group_size(rest)};
        encode(uploader, &error);
    }
    *size = (struct consignment){(uint32_t)uploader->group.count, uploader->requests ? uploader->requests->len : 0};
    if (!uploader->requests) {
        struct outcome outcome = {.fate = FATE_UNREADABLE};
        g_strlcpy(outcome.reason, error->message, sizeof(outcome.reason));
        return outcome;
    }
    return request < size->requests ? post(uploader, request) : (struct outcome){.fate = FATE_SENT};
}
