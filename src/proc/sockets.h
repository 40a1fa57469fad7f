/* The peers of a process's sockets, from the tables of its network namespace. The sockets themselves are not touched.
 */
#pragma once

#include "shared/descriptors.h"

#include <sys/types.h>

struct sockets;

struct sockets *sockets_new(pid_t pid);
void sockets_free(struct sockets *sockets);

/* Of what the process has open as `descriptor` now. Its family is PEER_NONE if it has none, or that cannot be told. */
struct socket_peer sockets_peer_of(struct sockets *sockets, int32_t descriptor);

/* "10.0.0.5:5432", "[::1]:6379", "/run/db.sock", "@abstract" or "client of :3000"; NULL for PEER_NONE. */
char *socket_peer_text(const struct socket_peer *peer);
