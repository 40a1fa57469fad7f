/* The peers of a process's sockets, from the tables of its network namespace. The sockets themselves are not touched.
 */
#pragma once

#include "shared/waits/descriptors.h"

#include <sys/types.h>

struct sockets;

struct sockets *sockets_new(pid_t pid);
void sockets_free(struct sockets *sockets);

/* A quicker way than the tables, which is tried first. It gives false if it cannot tell. */
struct peer_finder {
    bool (*find)(void *context, pid_t pid, int32_t descriptor, uint64_t inode, struct socket_peer *peer);
    void *context;
};

void sockets_set_finder(struct sockets *sockets, struct peer_finder finder);

/* Of the socket that the process has as this descriptor. Its family is PEER_NONE if that cannot be told. */
struct socket_peer sockets_peer_of(struct sockets *sockets, int32_t number);

/* "10.0.0.5:5432", "[::1]:6379", "/run/db.sock", "@abstract" or "client of :3000"; NULL for PEER_NONE. */
char *socket_peer_text(const struct socket_peer *peer);
