#include "agent/metrics/metrics_server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    CLIENT_SECONDS = 10,
    MAX_HEADER_BYTES = 8192,
    BACKLOG = 64,
};

struct metrics_server {
    struct metrics_server_source source;
    struct event_base *events;
    struct evhttp *server;
    struct event *stopping;
    int stop; /* an eventfd */
    GThread *thread;
    uint16_t port;
};

typedef struct addrinfo AddressInfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressInfo, freeaddrinfo)

static char *host_in(const char *address, const char *colon)
{
    if (!colon)
        return g_strdup("127.0.0.1");
    if (colon == address)
        return g_strdup("0.0.0.0");
    bool bracketed = address[0] == '[' && colon[-1] == ']';
    return g_strndup(address + bracketed, (size_t)(colon - address) - (bracketed ? 2 : 0));
}

static struct addrinfo *resolve(const char *address, GError **error)
{
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    g_autofree char *host = host_in(address, colon);
    if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL)) {
        fail(error, "--metrics takes HOST:PORT, :PORT or PORT, such as 127.0.0.1:9464, not \"%s\"", address);
        return NULL;
    }
    struct addrinfo *found = NULL;
    int problem =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found);
    if (problem)
        fail(error, "--metrics names the host \"%s\", which cannot be found: %s", host, gai_strerror(problem));
    return problem ? NULL : found;
}

bool metrics_server_check_address(const char *address, GError **error)
{
    g_autoptr(AddressInfo) found = resolve(address, error);
    return found != NULL;
}

static void reply(struct evhttp_request *request, int status, const char *type, const char *body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, status, NULL, NULL);
}

static void serve(struct evhttp_request *request, void *context)
{
    const struct metrics_server_source *source = &((struct metrics_server *)context)->source;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (g_strcmp0(path, "/metrics") == 0) {
        g_autofree char *text = source->metrics(source->context);
        reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text);
    } else if (g_strcmp0(path, "/healthz") == 0 || g_strcmp0(path, "/health") == 0) {
        bool healthy = source->is_healthy(source->context);
        reply(request, healthy ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain", healthy ? "ok\n" : "not sampling\n");
    } else {
        reply(request, HTTP_NOTFOUND, "text/plain", "there are /metrics and /healthz\n");
    }
}

static void stop_serving(evutil_socket_t descriptor, short what, void *events)
{
    (void)descriptor;
    (void)what;
    event_base_loopbreak(events);
}

/* Out of descriptors, the listener would be called again at once, for ever. */
static void pause_accepting(struct evconnlistener *listener, void *context)
{
    (void)listener;
    (void)context;
    g_usleep(G_USEC_PER_SEC / 10);
}

static gpointer run(gpointer events)
{
    event_base_dispatch(events);
    return NULL;
}

static bool start(struct metrics_server *metrics_server, const struct addrinfo *address)
{
    metrics_server->stop = eventfd(0, EFD_CLOEXEC);
    metrics_server->events = metrics_server->stop >= 0 ? event_base_new() : NULL;
    struct evconnlistener *listener =
        metrics_server->events
            ? evconnlistener_new_bind(metrics_server->events, NULL, NULL,
                                      LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, BACKLOG,
                                      address->ai_addr, (int)address->ai_addrlen)
            : NULL;
    if (!listener)
        return false;
    struct sockaddr_in6 bound = {0}; /* the port has the same place in either family */
    getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
    metrics_server->port = ntohs(bound.sin6_port);

    metrics_server->server = evhttp_new(metrics_server->events);
    evhttp_bind_listener(metrics_server->server, listener);
    evconnlistener_set_error_cb(listener, pause_accepting);
    evhttp_set_allowed_methods(metrics_server->server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_timeout(metrics_server->server, CLIENT_SECONDS);
    evhttp_set_max_headers_size(metrics_server->server, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(metrics_server->server, 0);
    evhttp_set_gencb(metrics_server->server, serve, metrics_server);
    metrics_server->stopping =
        event_new(metrics_server->events, metrics_server->stop, EV_READ, stop_serving, metrics_server->events);
    event_add(metrics_server->stopping, NULL);
    metrics_server->thread = g_thread_try_new("monitor", run, metrics_server->events, NULL);
    return metrics_server->thread != NULL;
}

struct metrics_server *metrics_server_new(const char *address, struct metrics_server_source source, GError **error)
{
    g_autoptr(AddressInfo) found = resolve(address, error);
    if (!found)
        return NULL;
    struct metrics_server *metrics_server = g_new0(struct metrics_server, 1);
    metrics_server->source = source;
    if (start(metrics_server, found))
        return metrics_server;
    fail_errno(error, "cannot serve metrics on %s", address);
    metrics_server_free(metrics_server);
    return NULL;
}

void metrics_server_free(struct metrics_server *metrics_server)
{
    if (!metrics_server)
        return;
    if (metrics_server->thread && eventfd_write(metrics_server->stop, 1) == 0)
        g_thread_join(metrics_server->thread);
    g_clear_pointer(&metrics_server->stopping, event_free);
    g_clear_pointer(&metrics_server->server, evhttp_free);
    g_clear_pointer(&metrics_server->events, event_base_free);
    if (metrics_server->stop >= 0)
        close(metrics_server->stop);
    g_free(metrics_server);
}

uint16_t metrics_server_port(const struct metrics_server *metrics_server)
{
    return metrics_server->port;
}
