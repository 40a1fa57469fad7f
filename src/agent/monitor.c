#include "agent/monitor.h"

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

struct monitor {
    struct monitor_source source;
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

bool monitor_check_address(const char *address, GError **error)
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
    const struct monitor_source *source = &((struct monitor *)context)->source;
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

static bool start(struct monitor *monitor, const struct addrinfo *address)
{
    monitor->stop = eventfd(0, EFD_CLOEXEC);
    monitor->events = monitor->stop >= 0 ? event_base_new() : NULL;
    struct evconnlistener *listener =
        monitor->events ? evconnlistener_new_bind(monitor->events, NULL, NULL,
                                                  LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                                  BACKLOG, address->ai_addr, (int)address->ai_addrlen)
                        : NULL;
    if (!listener)
        return false;
    struct sockaddr_in6 bound = {0}; /* the port has the same place in either family */
    getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
    monitor->port = ntohs(bound.sin6_port);

    monitor->server = evhttp_new(monitor->events);
    evhttp_bind_listener(monitor->server, listener);
    evconnlistener_set_error_cb(listener, pause_accepting);
    evhttp_set_allowed_methods(monitor->server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_timeout(monitor->server, CLIENT_SECONDS);
    evhttp_set_max_headers_size(monitor->server, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(monitor->server, 0);
    evhttp_set_gencb(monitor->server, serve, monitor);
    monitor->stopping = event_new(monitor->events, monitor->stop, EV_READ, stop_serving, monitor->events);
    event_add(monitor->stopping, NULL);
    monitor->thread = g_thread_try_new("monitor", run, monitor->events, NULL);
    return monitor->thread != NULL;
}

struct monitor *monitor_new(const char *address, struct monitor_source source, GError **error)
{
    g_autoptr(AddressInfo) found = resolve(address, error);
    if (!found)
        return NULL;
    struct monitor *monitor = g_new0(struct monitor, 1);
    monitor->source = source;
    if (start(monitor, found))
        return monitor;
    fail_errno(error, "cannot serve metrics on %s", address);
    monitor_free(monitor);
    return NULL;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    if (monitor->thread && eventfd_write(monitor->stop, 1) == 0)
        g_thread_join(monitor->thread);
    g_clear_pointer(&monitor->stopping, event_free);
    g_clear_pointer(&monitor->server, evhttp_free);
    g_clear_pointer(&monitor->events, event_base_free);
    if (monitor->stop >= 0)
        close(monitor->stop);
    g_free(monitor);
}

uint16_t monitor_port(const struct monitor *monitor)
{
    return monitor->port;
}
