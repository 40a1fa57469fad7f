/* See descriptors.h. Nothing is remembered of a descriptor, since its number may mean another file at the next wait. */
#include "wall/descriptors.h"

#include "core/tasks.h"

#include <bpf/bpf_endian.h>

uint32_t descriptor_mode(int32_t descriptor);
int describe_peer(walk_ref ref);

/* The result of find_peer. */
struct socket_peer found_peer = {0};

static __always_inline struct file *file_in(struct files_struct *files, int32_t descriptor)
{
    struct fdtable *table = BPF_CORE_READ(files, fdt);
    struct file *file = NULL;
    if (descriptor >= 0 && (uint32_t)descriptor < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + descriptor);
    return file;
}

static __always_inline struct file *file_of(int32_t descriptor)
{
    struct task_struct *task = current_task();
    return file_in(BPF_CORE_READ(task, files), descriptor);
}

static __always_inline uint32_t mode_of(struct file *file)
{
    if (!file)
        return 0;
    /* An eventfd or an epoll set, which some kernels give the mode of a regular file. */
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    return BPF_CORE_READ(inode, i_sb, s_magic) == ANON_INODE_FS_MAGIC ? 0 : BPF_CORE_READ(inode, i_mode);
}

__noinline uint32_t descriptor_mode(int32_t descriptor)
{
    return mode_of(file_of(descriptor));
}

/* An accepted socket has its listener's address, and its client seldom has one. */
static __always_inline void describe_unix_peer(struct unix_sock *own, struct socket_peer *peer)
{
    struct unix_sock *other = (struct unix_sock *)BPF_CORE_READ(own, peer);
    if (!other)
        return;
    struct unix_address *address = BPF_CORE_READ(other, addr);
    peer->accepted = !address;
    address = address ? address : BPF_CORE_READ(own, addr);
    uint64_t length = (uint64_t)BPF_CORE_READ(address, len) - sizeof(uint16_t);
    OPAQUE(length);
    if (!address || length > PEER_PATH_BYTES)
        return;
    const char *name = (const char *)address + bpf_core_field_offset(address->name);
    bpf_probe_read_kernel(peer->address, (uint32_t)length, name + sizeof(uint16_t));
    peer->path_length = (uint16_t)length;
    peer->family = PEER_UNIX;
}

/* An accepted socket is a copy of its listener, and keeps that one's backlog. */
static __always_inline void describe_inet_peer(struct sock *sock, uint16_t family, struct socket_peer *peer)
{
    uint16_t port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    if (!port)
        return;
    peer->accepted = BPF_CORE_READ(sock, sk_max_ack_backlog) != 0;
    peer->port = peer->accepted ? BPF_CORE_READ(sock, __sk_common.skc_num) : bpf_ntohs(port);
    peer->family = family;
    if (family == PEER_IPV4)
        bpf_core_read(peer->address, sizeof(uint32_t), &sock->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
        bpf_core_read(peer->address, sizeof(struct in6_addr), &sock->__sk_common.skc_v6_daddr);
}

static __always_inline bool describe_socket(struct file *file, struct socket_peer *peer)
{
    if (!mode_is_socket(mode_of(file)))
        return false;
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);
    uint16_t family = BPF_CORE_READ(sock, __sk_common.skc_family);
    if (family == PEER_IPV4 || family == PEER_IPV6)
        describe_inet_peer(sock, family, peer);
    else if (family == PEER_UNIX && bpf_core_type_exists(struct unix_sock))
        describe_unix_peer((struct unix_sock *)sock, peer);
    return true;
}

__noinline int describe_peer(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    return describe_socket(file_of(walk->sample.wait.descriptor), &walk->sample.peer);
}

/* User space runs this with a pid, a descriptor and its inode, for a wait that it has read itself. The inode proves
 * that the table is still the process's. */
SEC("raw_tp")
int find_peer(const uint64_t *arguments)
{
    uint32_t pid = (uint32_t)arguments[0];
    const struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    struct file *file = process ? file_in((struct files_struct *)process->notes.files, (int32_t)arguments[1]) : NULL;
    found_peer.family = PEER_NONE;
    return file && describe_socket(file, &found_peer) && BPF_CORE_READ(file, f_inode, i_ino) == arguments[2];
}

__noinline int describe_wait(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct pt_regs *registers = user_registers();
#if defined(__TARGET_ARCH_x86)
    walk_note_wait(ref, syscall_of(registers), CURRENT_READ(registers, di), CURRENT_READ(registers, si),
                   CURRENT_READ(registers, dx));
#else
    walk_note_wait(ref, syscall_of(registers), CURRENT_READ(registers, orig_x0), CURRENT_READ(registers, regs[1]),
                   CURRENT_READ(registers, regs[2]));
#endif
    struct wait_facts *wait = &walk->sample.wait;
    wait_choose_descriptor(wait, descriptor_mode(wait->descriptor), descriptor_mode(wait->other_descriptor));
    walk->sample.peer.family = PEER_NONE;
    return mode_is_socket(wait->descriptor_mode) && describe_peer(ref);
}
