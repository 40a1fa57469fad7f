/* It uses libcurl's multi interface for its one transfer, because only that can be interrupted at once. */
#include "export/http/http.h"

#include "export/http/libcurl.h"
#include "export/http/secrets.h"
#include "export/url.h"
#include "util/clock.h"
#include "util/version.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_NS (30 * SECOND_NS)

enum {
    MOST_BODY_BYTES = 64 << 10, /* past this, the connection is not worth reading on for */
    POLL_MS = 1000,
};

struct http {
    const struct destination *destination;
    struct libcurl curl;
    char *url;
    char *username;
    char *password;
    GPtrArray *secrets;
    int cancelled; /* an eventfd */

    CURLM *multi; /* both are NULL between connections */
    CURL *easy;
    char message[CURL_ERROR_SIZE];
    char body[256];
    size_t body_bytes; /* with those that were not kept */
};

struct http *http_new(const struct destination *destination, const char *path, GError **error)
{
    struct libcurl curl;
    if (!libcurl_load(&curl, error))
        return NULL;
    int cancelled = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancelled < 0) {
        fail_errno(error, "cannot make an eventfd");
        return NULL;
    }
    g_autoptr(GUri) url = url_parse(url_socket(destination->address) ? "http://localhost" : destination->address);
    struct http *http = g_new(struct http, 1);
    *http = (struct http){
        .destination = destination,
        .curl = curl,
        .url = url_with_path(url, path),
        .username =
            destination->username ? g_strdup(destination->username) : g_uri_unescape_string(g_uri_get_user(url), NULL),
        .password = destination->password ? g_strdup(destination->password)
                                          : g_uri_unescape_string(g_uri_get_password(url), NULL),
        .secrets = secrets_of(destination),
        .cancelled = cancelled,
    };
    return http;
}

void http_disconnect(struct http *http)
{
    if (http->easy)
        http->curl.easy_cleanup(g_steal_pointer(&http->easy));
    if (http->multi)
        http->curl.multi_cleanup(g_steal_pointer(&http->multi));
}

void http_free(struct http *http)
{
    if (!http)
        return;
    http_disconnect(http);
    close(http->cancelled);
    g_ptr_array_unref(http->secrets);
    g_free(http->url);
    g_free(http->username);
    g_free(http->password);
    g_free(http);
}

void http_cancel(struct http *http)
{
    eventfd_write(http->cancelled, 1);
}

static size_t take_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct http *http = context;
    size_t length = size * count;
    if (http->body_bytes < sizeof(http->body))
        memcpy(http->body + http->body_bytes, bytes, MIN(length, sizeof(http->body) - http->body_bytes));
    http->body_bytes += length;
    return http->body_bytes <= MOST_BODY_BYTES ? length : 0;
}

static void set_route(const struct http *http)
{
    const struct destination *destination = http->destination;
    const char *socket = url_socket(destination->address);
    http->curl.easy_setopt(http->easy, CURLOPT_URL, http->url);
    if (socket) {
        http->curl.easy_setopt(http->easy, CURLOPT_UNIX_SOCKET_PATH, socket);
        http->curl.easy_setopt(http->easy, CURLOPT_PROXY, "");
    } else if (destination->proxy) {
        http->curl.easy_setopt(http->easy, CURLOPT_PROXY, destination->proxy);
        http->curl.easy_setopt(http->easy, CURLOPT_NOPROXY, "");
    }
    if (destination->ca_file) {
        http->curl.easy_setopt(http->easy, CURLOPT_CAINFO, destination->ca_file);
        http->curl.easy_setopt(http->easy, CURLOPT_CAPATH, NULL);
    }
}

/* By default libcurl verifies certificates and host names, and follows no redirect. */
static bool make_handles(struct http *http)
{
    const struct libcurl *curl = &http->curl;
    http->multi = curl->multi_init();
    http->easy = curl->easy_init();
    if (!http->multi || !http->easy)
        return false;
    uint64_t timeout_ns = http->destination->timeout_ns ? http->destination->timeout_ns : DEFAULT_TIMEOUT_NS;
    set_route(http);
    curl->easy_setopt(http->easy, CURLOPT_TIMEOUT_MS, (long)CLAMP(timeout_ns / MILLISECOND_NS, 1, INT_MAX));
    curl->easy_setopt(http->easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(http->easy, CURLOPT_USERAGENT, "rbprof-bpf/" RBPROF_VERSION);
    curl->easy_setopt(http->easy, CURLOPT_ERRORBUFFER, http->message);
    curl->easy_setopt(http->easy, CURLOPT_WRITEFUNCTION, take_body);
    curl->easy_setopt(http->easy, CURLOPT_WRITEDATA, http);
    if (http->username) {
        curl->easy_setopt(http->easy, CURLOPT_USERNAME, http->username);
        curl->easy_setopt(http->easy, CURLOPT_PASSWORD, http->password ? http->password : "");
    }
    return true;
}

static struct curl_slist *list_headers(const struct http *http, const struct request *request)
{
    struct curl_slist *headers = http->curl.slist_append(NULL, "Expect:");
    for (guint i = 0; i < request->headers->len; i++)
        headers = http->curl.slist_append(headers, request->headers->pdata[i]);
    if (!http->destination->token)
        return headers;
    g_autofree char *authorization = g_strconcat("Authorization: Bearer ", http->destination->token, NULL);
    return http->curl.slist_append(headers, authorization);
}

static CURLcode run_transfer(const struct http *http)
{
    for (;;) {
        int count = 0;
        if (http->curl.multi_perform(http->multi, &count) != CURLM_OK)
            return CURLE_OUT_OF_MEMORY;
        const CURLMsg *done = http->curl.multi_info_read(http->multi, &count);
        if (done)
            return done->data.result;
        struct curl_waitfd cancelled = {.fd = http->cancelled, .events = CURL_WAIT_POLLIN};
        if (http->curl.multi_poll(http->multi, &cancelled, 1, POLL_MS, NULL) != CURLM_OK || cancelled.revents)
            return CURLE_ABORTED_BY_CALLBACK;
    }
}

/* A status counts even if the transfer then failed: a server may answer and hang up before it has read everything. */
static struct response read_response(const struct http *http, CURLcode code)
{
    long status = 0;
    curl_off_t retry_after = 0;
    http->curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    http->curl.easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &retry_after);
    struct response response = {.status = status >= 200 ? (int)status : 0,
                                .cause = (int)code,
                                .retry_after_ns = (uint64_t)CLAMP(retry_after, 0, INT_MAX) * SECOND_NS};
    const char *message = http->message[0] ? http->message : http->curl.easy_strerror(code);
    g_autofree char *text = response.status
                                ? secrets_excerpt(http->secrets, http->body, MIN(http->body_bytes, sizeof(http->body)))
                                : secrets_excerpt(http->secrets, message, strlen(message));
    g_strlcpy(response.text, text, sizeof(response.text));
    return response;
}

struct response http_post(struct http *http, const struct request *request)
{
    const struct libcurl *curl = &http->curl;
    if ((!http->easy && !make_handles(http)) || curl->multi_add_handle(http->multi, http->easy) != CURLM_OK) {
        http_disconnect(http);
        return (struct response){.cause = CURLE_FAILED_INIT, .text = "libcurl could not start a transfer"};
    }
    size_t length;
    const char *body = g_bytes_get_data(request->body, &length);
    struct curl_slist *headers = list_headers(http, request);
    curl->easy_setopt(http->easy, CURLOPT_HTTPHEADER, headers);
    curl->easy_setopt(http->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
    curl->easy_setopt(http->easy, CURLOPT_POSTFIELDS, body ? body : "");
    http->message[0] = '\0';
    http->body_bytes = 0;

    struct response response = read_response(http, run_transfer(http));
    curl->multi_remove_handle(http->multi, http->easy);
    curl->slist_free_all(headers);
    /* That also forgets the addresses and the CA file, either of which may be mended before the next attempt. */
    if (response.cause != CURLE_OK)
        http_disconnect(http);
    return response;
}
