/* Serves /metrics and /healthz on a thread of its own, so that no client can hold up the sampling. */
#pragma once

#include "agent/metrics/metrics.h"

struct metrics_server;

struct metrics_server *metrics_server_new(void); /* with no port open */
void metrics_server_free(struct metrics_server *server);

/* HOST:PORT, [IPV6]:PORT, :PORT for every interface, or PORT for loopback alone. */
bool metrics_server_check_address(const char *address, GError **error);

/* Moves to that address, or to none for NULL. The old port is closed first, since the two may overlap. */
bool metrics_server_listen(struct metrics_server *server, const char *address, GError **error);
uint16_t metrics_server_port(const struct metrics_server *server); /* which the kernel chose, if it was given as 0 */

/* Copies them. The agent is healthy for 30 s after each call that says that it is `sampling`. */
void metrics_server_publish(struct metrics_server *server, const struct metrics *metrics, bool sampling);
