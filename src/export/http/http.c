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
    MOST_BODY_BYTES = 256 << 10, /* a longer response is cut off, with its connection */
    POLL_MS = 1000,
    FIRST_FINAL_STATUS = 200, /* libcurl's own codes are below it */
};

struct http {
    const struct destination *destination;
    const char *path;
    struct libcurl curl;
    int cancelled; /* an eventfd */

    CURLM *multi; /* both are NULL between connections */
    CURL *easy;
    char message[CURL_ERROR_SIZE];
    GByteArray *answer; /* during a post */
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
    struct http *http = g_new(struct http, 1);
    *http = (struct http){.destination = destination, .path = path, .curl = curl, .cancelled = cancelled};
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
    g_byte_array_append(http->answer, (const guint8 *)bytes, (guint)length);
    return http->answer->len <= MOST_BODY_BYTES ? length : 0;
}

static void set_route_and_login(const struct http *http)
{
    const struct destination *destination = http->destination;
    const char *socket = url_socket(destination->address);
    g_autoptr(GUri) address = url_parse(socket ? "http://localhost" : destination->address);
    g_autofree char *url = url_with_path(address, http->path);
    g_autofree char *user =
        destination->username ? g_strdup(destination->username) : g_uri_unescape_string(g_uri_get_user(address), NULL);
    g_autofree char *password = destination->password ? g_strdup(destination->password)
                                                      : g_uri_unescape_string(g_uri_get_password(address), NULL);
    http->curl.easy_setopt(http->easy, CURLOPT_URL, url);
    if (user) {
        http->curl.easy_setopt(http->easy, CURLOPT_USERNAME, user);
        http->curl.easy_setopt(http->easy, CURLOPT_PASSWORD, password ? password : "");
    }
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
    set_route_and_login(http);
    curl->easy_setopt(http->easy, CURLOPT_TIMEOUT_MS, (long)CLAMP(timeout_ns / MILLISECOND_NS, 1, INT_MAX));
    curl->easy_setopt(http->easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(http->easy, CURLOPT_USERAGENT, "rbprof-bpf/" RBPROF_VERSION);
    curl->easy_setopt(http->easy, CURLOPT_ERRORBUFFER, http->message);
    curl->easy_setopt(http->easy, CURLOPT_WRITEFUNCTION, take_body);
    curl->easy_setopt(http->easy, CURLOPT_WRITEDATA, http);
    return true;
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

static enum outcome_kind kind_of(long status)
{
    if (status / 100 == 2)
        return OUTCOME_SENT;
    if (status < 200 || status == 408 || status == 429 || status >= 500)
        return OUTCOME_FAILED;
    return status == 401 || status == 403 || status == 407 ? OUTCOME_DENIED : OUTCOME_REFUSED;
}

void http_quote(const struct http *http, struct outcome *outcome, const char *message, size_t length)
{
    g_autofree char *text = secrets_excerpt(http->destination, message, length);
    g_snprintf(outcome->reason, sizeof(outcome->reason), "HTTP %d%s%s%.255s", outcome->cause,
               outcome->cause / 100 == 3 ? ", a redirect, which is not followed" : "", text[0] ? ": " : "", text);
}

/* A status counts even if the transfer then failed: a server may answer and hang up before it has read everything. */
static struct outcome read_response(const struct http *http, CURLcode code, size_t sent_bytes)
{
    long status = 0;
    curl_off_t retry_after = 0;
    http->curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    http->curl.easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &retry_after);
    struct outcome outcome = {.kind = kind_of(status),
                              .cause = status >= 200 ? (int)status : (int)code,
                              .retry_after_ns = (uint64_t)CLAMP(retry_after, 0, INT_MAX) * SECOND_NS};
    if (outcome.kind == OUTCOME_SENT) {
        outcome.bytes = sent_bytes;
    } else if (status >= 200) {
        http_quote(http, &outcome, (const char *)http->answer->data, http->answer->len);
    } else {
        const char *message = http->message[0] ? http->message : http->curl.easy_strerror(code);
        g_autofree char *text = secrets_excerpt(http->destination, message, strlen(message));
        g_strlcpy(outcome.reason, text, sizeof(outcome.reason));
    }
    return outcome;
}

struct outcome http_post(struct http *http, const GPtrArray *headers, GBytes *body, GBytes **answer)
{
    const struct libcurl *curl = &http->curl;
    if ((!http->easy && !make_handles(http)) || curl->multi_add_handle(http->multi, http->easy) != CURLM_OK) {
        http_disconnect(http);
        return (struct outcome){
            .kind = OUTCOME_FAILED, .cause = CURLE_FAILED_INIT, .reason = "libcurl could not start a transfer"};
    }
    struct curl_slist *list = curl->slist_append(NULL, "Expect:");
    for (guint i = 0; i < headers->len; i++)
        list = curl->slist_append(list, headers->pdata[i]);
    curl->easy_setopt(http->easy, CURLOPT_HTTPHEADER, list);
    curl->easy_setopt(http->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)g_bytes_get_size(body));
    curl->easy_setopt(http->easy, CURLOPT_POSTFIELDS, g_bytes_get_data(body, NULL));
    http->message[0] = '\0';
    http->answer = g_byte_array_new();

    CURLcode code = run_transfer(http);
    struct outcome outcome = read_response(http, code, g_bytes_get_size(body));
    g_autoptr(GBytes) bytes = g_byte_array_free_to_bytes(g_steal_pointer(&http->answer));
    *answer = outcome.cause >= FIRST_FINAL_STATUS ? g_steal_pointer(&bytes) : NULL;
    curl->multi_remove_handle(http->multi, http->easy);
    curl->slist_free_all(list);
    /* New handles resolve the host and read the CA file again, either of which may have been fixed by then. */
    if (code != CURLE_OK)
        http_disconnect(http);
    return outcome;
}
