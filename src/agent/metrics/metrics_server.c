#include "agent/metrics/metrics_server.h"

#include "util/clock.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define STALLED_NS (30 * SECOND_NS)

enum {
    CLIENT_SECONDS = 10,
    MAX_HEADER_BYTES = 8192,
    BACKLOG = 64,
};

struct metrics_server {
    GMutex lock; /* for the next two */
    struct metrics metrics;
    uint64_t healthy_until_ns;

    char *address; /* NULL, like the three below, unless it listens */
    struct event_base *events;
    struct evhttp *http;
    GThread *thread;
    int stop; /* an eventfd */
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

/* A destination that is down is no reason to restart the agent, so health goes by the sampling alone. */
static void serve(struct evhttp_request *request, void *context)
{
    struct metrics_server *server = context;
    g_mutex_lock(&server->lock);
    struct metrics metrics = server->metrics;
    bool healthy = monotonic_ns() < server->healthy_until_ns;
    g_mutex_unlock(&server->lock);

    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (g_strcmp0(path, "/metrics") == 0) {
        g_autofree char *text = metrics_text(&metrics);
        reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text);
    } else if (g_strcmp0(path, "/healthz") == 0 || g_strcmp0(path, "/health") == 0) {
        reply(request, healthy ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain", healthy ? "ok\n" : "not sampling\n");
    } else {
        reply(request, HTTP_NOTFOUND, "text/plain", "there are /metrics and /healthz\n");
    }
}

static void stop_serving(evutil_socket_t descriptor G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *events)
{
    event_base_loopbreak(events);
}

/* Out of descriptors, the listener would be called again at once, for ever. */
static void pause_accepting(struct evconnlistener *listener G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    g_usleep(G_USEC_PER_SEC / 10);
}

static gpointer run(gpointer events)
{
    event_base_dispatch(events);
    return NULL;
}

static bool start(struct metrics_server *server, const struct addrinfo *address)
{
    server->stop = eventfd(0, EFD_CLOEXEC);
    server->events = server->stop >= 0 ? event_base_new() : NULL;
    unsigned int flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;
    struct evconnlistener *listener = server->events
                                          ? evconnlistener_new_bind(server->events, NULL, NULL, flags, BACKLOG,
                                                                    address->ai_addr, (int)address->ai_addrlen)
                                          : NULL;
    if (!listener)
        return false;
    struct sockaddr_in6 bound = {0}; /* the port has the same place in either family */
    getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
    server->port = ntohs(bound.sin6_port);

    server->http = evhttp_new(server->events);
    evhttp_bind_listener(server->http, listener);
    evconnlistener_set_error_cb(listener, pause_accepting);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_timeout(server->http, CLIENT_SECONDS);
    evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_gencb(server->http, serve, server);
    event_base_once(server->events, server->stop, EV_READ, stop_serving, server->events, NULL);
    server->thread = g_thread_try_new("metrics", run, server->events, NULL);
    return server->thread != NULL;
}

static void stop(struct metrics_server *server)
{
    if (server->thread && eventfd_write(server->stop, 1) == 0)
        g_thread_join(g_steal_pointer(&server->thread));
    g_clear_pointer(&server->http, evhttp_free);
    g_clear_pointer(&server->events, event_base_free);
    if (server->address && server->stop >= 0)
        close(server->stop);
    g_clear_pointer(&server->address, g_free);
}

bool metrics_server_listen(struct metrics_server *server, const char *address, GError **error)
{
    if (g_strcmp0(address, server->address) == 0)
        return true;
    stop(server);
    g_autoptr(AddressInfo) found = address ? resolve(address, error) : NULL;
    if (!found)
        return !address;
    server->address = g_strdup(address);
    if (start(server, found))
        return true;
    fail_errno(error, "cannot serve metrics on %s", address);
    stop(server);
    return false;
}

struct metrics_server *metrics_server_new(void)
{
    struct metrics_server *server = g_new0(struct metrics_server, 1);
    g_mutex_init(&server->lock);
    return server;
}

void metrics_server_free(struct metrics_server *server)
{
    stop(server);
    g_mutex_clear(&server->lock);
    g_free(server);
}

uint16_t metrics_server_port(const struct metrics_server *server)
{
    return server->port;
}

void metrics_server_publish(struct metrics_server *server, const struct metrics *metrics, bool sampling)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&server->lock);
    server->metrics = *metrics;
    server->healthy_until_ns = sampling ? monotonic_ns() + STALLED_NS : 0;
}
