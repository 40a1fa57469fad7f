#include "sandbox/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool message_send(int socket, const struct message_header *header, const void *payload, size_t size, int fd)
{
    struct iovec parts[] = {{(void *)header, sizeof(*header)}, {(void *)payload, size}};
    union descriptor_space space = {.bytes = {0}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    if (fd >= 0) {
        space.header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(space.bytes + CMSG_LEN(0), &fd, sizeof(fd));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    return size <= MAX_PAYLOAD_BYTES && sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

GBytes *message_receive(int socket, struct message_header *header, int *fd)
{
    char payload[MAX_PAYLOAD_BYTES];
    struct iovec parts[] = {{header, sizeof(*header)}, {payload, sizeof(payload)}};
    union descriptor_space space;
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = G_N_ELEMENTS(parts),
                             .msg_control = fd ? &space : NULL,
                             .msg_controllen = fd ? sizeof(space) : 0};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, 0));
    if (size < (ssize_t)sizeof(*header))
        return NULL;
    if (fd)
        *fd = -1;
    if (fd && message.msg_controllen >= CMSG_LEN(sizeof(*fd)))
        memcpy(fd, space.bytes + CMSG_LEN(0), sizeof(*fd));
    return g_bytes_new(payload, (size_t)size - sizeof(*header));
}
