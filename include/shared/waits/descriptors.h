/* What a thread waits on, as the kernel and user space both work it out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MODE_TYPE_MASK = 0170000, /* S_IFMT and its values, which the BPF programs have no header for */
    MODE_PIPE = 0010000,
    MODE_TERMINAL = 0020000,
    MODE_SOCKET = 0140000,
    PEER_PATH_BYTES = 108,
};

/* The values of AF_UNIX, AF_INET and AF_INET6. */
enum peer_family {
    PEER_NONE = 0,
    PEER_UNIX = 1,
    PEER_IPV4 = 2,
    PEER_IPV6 = 10,
};

/* The other end of a connected socket. Of a connection that was accepted, the port or path is the listener's. */
struct socket_peer {
    uint16_t family;
    uint16_t port;
    uint16_t accepted;
    uint16_t path_length;
    uint8_t address[PEER_PATH_BYTES]; /* in network order, or a path */
};

static inline bool mode_is_socket(uint32_t mode)
{
    return (mode & MODE_TYPE_MASK) == MODE_SOCKET;
}

/* From Ruby 2.6 to 3.2, select(2) may be given the VM's eventfd for signals beside the caller's descriptor. This tells
 * whether a wait on two descriptors is one on the first. */
static inline bool waits_on_first(uint32_t mode, uint32_t other_mode)
{
    uint32_t other = other_mode & MODE_TYPE_MASK;
    return mode_is_socket(mode) && other != MODE_SOCKET && other != MODE_PIPE && other != MODE_TERMINAL;
}
