/* Serves /metrics and /healthz on a thread of its own, so that no client can hold up the sampling. */
#pragma once

#include "util/errors.h"

struct metrics_server_source {
    void *context;
    char *(*metrics)(void *context); /* these two are called on that thread */
    bool (*is_healthy)(void *context);
};

struct metrics_server;

/* HOST:PORT, [IPV6]:PORT, :PORT for every interface, or PORT for loopback alone. */
bool metrics_server_check_address(const char *address, GError **error);

struct metrics_server *metrics_server_new(const char *address, struct metrics_server_source source, GError **error);
void metrics_server_free(struct metrics_server *metrics_server);

uint16_t
metrics_server_port(const struct metrics_server *metrics_server); /* which the kernel chose, if it was given as 0 */
