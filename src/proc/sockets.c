/* Peers are remembered by inode, which the kernel does not use again as it does a descriptor's number. */
#include "proc/sockets.h"

#include "shared/sampling/budget.h"
#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define TABLES_SAVINGS_NS (10 * SECOND_NS)
#define ACCEPTED_PREFIX "client of "

enum {
    TABLES_SHARE_PPM = 4000, /* of a core; to list a table, the kernel searches all of its hash table */
    MAX_KNOWN = 1 << 16,     /* sockets, beyond those of the table that was read last */
    LINE_BYTES = 512,
    REPLY_BYTES = 1024,
};

/* The columns of /proc/net/tcp and its like. */
enum {
    COLUMN_LOCAL = 1,
    COLUMN_REMOTE = 2,
    COLUMN_STATE = 3,
    COLUMN_INODE = 9,
    COLUMNS,
};

/* By the name of a socket's protocol. */
static const char *const TABLES[][2] = {{"TCP", "tcp"}, {"TCPv6", "tcp6"}, {"UDP", "udp"}, {"UDPv6", "udp6"}};

struct sockets {
    pid_t pid;
    GHashTable *peers; /* inode → struct socket_peer */
    struct budget tables;
    struct peer_finder finder;
};

struct sockets *sockets_new(pid_t pid)
{
    struct sockets *sockets = g_new(struct sockets, 1);
    *sockets = (struct sockets){pid, .peers = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return sockets;
}

void sockets_free(struct sockets *sockets)
{
    g_hash_table_unref(sockets->peers);
    g_free(sockets);
}

void sockets_set_finder(struct sockets *sockets, struct peer_finder finder)
{
    sockets->finder = finder;
}

static void remember(struct sockets *sockets, uint64_t inode, const struct socket_peer *peer)
{
    g_hash_table_insert(sockets->peers, GSIZE_TO_POINTER(inode), g_memdup2(peer, sizeof(*peer)));
}

/* "0100007F:1538": the address as 32-bit words in the host's order, and the port. */
static struct socket_peer parse_address(const char *text)
{
    size_t words = MIN(strcspn(text, ":") / 8, sizeof(struct in6_addr) / sizeof(uint32_t));
    struct socket_peer end = {.family = words == 1 ? PEER_IPV4 : PEER_IPV6};
    for (size_t index = 0; index < words; index++) {
        char digits[9];
        g_strlcpy(digits, text + 8 * index, sizeof(digits));
        uint32_t word = (uint32_t)g_ascii_strtoull(digits, NULL, 16);
        memcpy(end.address + index * sizeof(word), &word, sizeof(word));
    }
    end.port = text[8 * words] ? (uint16_t)g_ascii_strtoull(text + 8 * words + 1, NULL, 16) : 0;
    return end;
}

/* The kernel lists listeners first. A connection on a listener's port was accepted. */
static void take_line(struct sockets *sockets, char *line, GHashTable *listening_ports)
{
    char *columns[COLUMNS];
    for (size_t index = 0; index < COLUMNS; index++)
        if (!(columns[index] = strtok_r(line, " ", &line)))
            return;
    uint64_t inode = g_ascii_strtoull(columns[COLUMN_INODE], NULL, 10);
    if (!inode)
        return;
    uint16_t local_port = parse_address(columns[COLUMN_LOCAL]).port;
    struct socket_peer peer = parse_address(columns[COLUMN_REMOTE]);
    if (g_ascii_strtoull(columns[COLUMN_STATE], NULL, 16) == TCP_LISTEN)
        g_hash_table_add(listening_ports, GUINT_TO_POINTER(local_port));
    peer.family = peer.port ? peer.family : PEER_NONE;
    peer.accepted = g_hash_table_contains(listening_ports, GUINT_TO_POINTER(local_port)) != FALSE;
    peer.port = peer.accepted ? local_port : peer.port;
    remember(sockets, inode, &peer);
}

static void read_table(struct sockets *sockets, const char *table)
{
    budget_earn(&sockets->tables, TABLES_SHARE_PPM, TABLES_SAVINGS_NS, monotonic_ns());
    g_autofree char *path = g_strdup_printf("/proc/%d/net/%s", sockets->pid, table);
    FILE *file = sockets->tables.balance_ns >= 0 ? fopen(path, "re") : NULL;
    if (!file)
        return;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GHashTable) listening_ports = g_hash_table_new(NULL, NULL);
    for (char line[LINE_BYTES]; fgets(line, sizeof(line), file);)
        take_line(sockets, line, listening_ports);
    (void)fclose(file);
    sockets->tables.balance_ns -= (int64_t)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns);
}

struct diag_opening {
    int namespace;
    int diag;
};

static int open_own_diag(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static gpointer open_diag_within(gpointer data)
{
    struct diag_opening *opening = data;
    opening->diag = setns(opening->namespace, CLONE_NEWNET) == 0 ? open_own_diag() : -1;
    return NULL;
}

/* A netlink socket sees the namespace that it was made in. A thread that then ends enters another, which takes
 * CAP_SYS_ADMIN. */
static int open_diag(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);
    g_auto(descriptor) namespace = open(path, O_RDONLY | O_CLOEXEC);
    struct stat theirs;
    struct stat ours;
    if (namespace < 0 || fstat(namespace, &theirs) != 0 || stat("/proc/self/ns/net", &ours) != 0 ||
        theirs.st_ino == ours.st_ino)
        return open_own_diag();
    struct diag_opening opening = {namespace, -1};
    GThread *thread = g_thread_try_new("netns", open_diag_within, &opening, NULL);
    if (thread)
        g_thread_join(thread);
    return opening.diag;
}

/* Fills in the socket's own path if it has one, and gives the inode of its peer, or 0. */
static uint32_t ask_of_unix_socket(int diag, uint32_t inode, struct socket_peer *named)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof(request), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_states = UINT32_MAX,
         .udiag_ino = inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attributes[REPLY_BYTES / sizeof(struct rtattr)];
    } reply;
    ssize_t length = send(diag, &request, sizeof(request), 0) > 0 ? recv(diag, &reply, sizeof(reply), MSG_DONTWAIT) : 0;
    length -= (ssize_t)(sizeof(reply) - sizeof(reply.attributes));
    if (length <= 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return 0;

    uint32_t peer = 0;
    for (struct rtattr *item = reply.attributes; RTA_OK(item, length); item = RTA_NEXT(item, length)) {
        if (item->rta_type == UNIX_DIAG_PEER)
            memcpy(&peer, RTA_DATA(item), sizeof(peer));
        if (item->rta_type == UNIX_DIAG_NAME) {
            *named = (struct socket_peer){PEER_UNIX, .path_length = (uint16_t)MIN(RTA_PAYLOAD(item), PEER_PATH_BYTES)};
            memcpy(named->address, RTA_DATA(item), named->path_length);
        }
    }
    return peer;
}

/* /proc does not say which sockets are connected. An accepted one has its listener's path. */
static void read_unix_peer(struct sockets *sockets, uint64_t inode)
{
    g_auto(descriptor) diag = open_diag(sockets->pid);
    struct socket_peer peer = {PEER_NONE};
    struct socket_peer own = {PEER_NONE};
    uint32_t other = diag >= 0 ? ask_of_unix_socket(diag, (uint32_t)inode, &own) : 0;
    if (other)
        ask_of_unix_socket(diag, other, &peer);
    own.accepted = true;
    /* Its peer has no inode until it has been accepted. */
    if (other || own.family != PEER_NONE || diag < 0)
        remember(sockets, inode, other && peer.family == PEER_NONE ? &own : &peer);
}

static void look_up(struct sockets *sockets, const char *link, uint64_t inode)
{
    if (g_hash_table_size(sockets->peers) >= MAX_KNOWN)
        g_hash_table_remove_all(sockets->peers);
    char protocol[32] = "";
    if (getxattr(link, "system.sockprotoname", protocol, sizeof(protocol) - 1) <= 0)
        return;
    if (g_str_has_prefix(protocol, "UNIX"))
        read_unix_peer(sockets, inode);
    for (size_t index = 0; index < G_N_ELEMENTS(TABLES); index++)
        if (strcmp(protocol, TABLES[index][0]) == 0)
            read_table(sockets, TABLES[index][1]);
}

struct socket_peer sockets_peer_of(struct sockets *sockets, int32_t number)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", sockets->pid, number);
    struct statx status;
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0 || !S_ISSOCK(status.stx_mode))
        return (struct socket_peer){PEER_NONE};
    struct socket_peer found;
    if (sockets->finder.find &&
        sockets->finder.find(sockets->finder.context, sockets->pid, number, status.stx_ino, &found))
        return found;
    if (!g_hash_table_contains(sockets->peers, GSIZE_TO_POINTER(status.stx_ino)))
        look_up(sockets, link, status.stx_ino);
    const struct socket_peer *peer = g_hash_table_lookup(sockets->peers, GSIZE_TO_POINTER(status.stx_ino));
    return peer ? *peer : (struct socket_peer){PEER_NONE};
}

/* A path ends at its first NUL. An abstract name begins with one. */
static char *path_text(const struct socket_peer *peer)
{
    size_t length = MIN(peer->path_length, PEER_PATH_BYTES);
    if (length == 0)
        return NULL;
    bool abstract = peer->address[0] == '\0';
    const char *name = (const char *)peer->address + abstract;
    g_autofree char *text = text_from_bytes(name, strnlen(name, length - abstract));
    return g_strconcat(peer->accepted ? ACCEPTED_PREFIX : "", abstract ? "@" : "", text, NULL);
}

char *socket_peer_text(const struct socket_peer *peer)
{
    if (peer->family == PEER_UNIX)
        return path_text(peer);
    if (peer->family != PEER_IPV4 && peer->family != PEER_IPV6)
        return NULL;
    if (peer->accepted)
        return g_strdup_printf(ACCEPTED_PREFIX ":%u", peer->port);

    struct in6_addr wide;
    memcpy(&wide, peer->address, sizeof(wide));
    char host[INET6_ADDRSTRLEN];
    if (peer->family == PEER_IPV6 && !IN6_IS_ADDR_V4MAPPED(&wide))
        return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, &wide, host, sizeof(host)), peer->port);
    const uint8_t *narrow = peer->address + (peer->family == PEER_IPV6 ? sizeof(wide) - sizeof(struct in_addr) : 0);
    return g_strdup_printf("%s:%u", inet_ntop(AF_INET, narrow, host, sizeof(host)), peer->port);
}
