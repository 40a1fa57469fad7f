/* The kernel types that the BPF programs use, and only their members in use. CO-RE relocates each access, so the
 * order and the gaps here do not matter; the constants are part of the kernel's stable interface. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint8_t __u8;
typedef int16_t __s16;
typedef uint16_t __u16;
typedef int32_t __s32;
typedef uint32_t __u32;
typedef int64_t __s64;
typedef uint64_t __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

enum {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_STACK = 23,
    BPF_MAP_TYPE_RINGBUF = 27,

    BPF_ANY = 0,
    BPF_NOEXIST = 1,

    BPF_RB_NO_WAKEUP = 1,
    BPF_RB_FORCE_WAKEUP = 2,
    BPF_RB_AVAIL_DATA = 0,

    TASK_RUNNING = 0,
    TASK_UNINTERRUPTIBLE = 0x2,
    ANON_INODE_FS_MAGIC = 0x09041934,
    PF_EXITING = 0x4,
    PF_KTHREAD = 0x200000,
};

enum bpf_func_id {
    BPF_FUNC_task_pt_regs = 175,
};

/* The registers of the interrupted code, as a perf-event program's context starts with them. */
#if defined(__TARGET_ARCH_x86)
struct sampled_registers {
    uint64_t general[15];
    uint64_t orig_ax;
    uint64_t ip;
    uint64_t cs;
    uint64_t flags;
    uint64_t sp;
    uint64_t ss;
};
#elif defined(__TARGET_ARCH_arm64)
struct sampled_registers {
    uint64_t general[31];
    uint64_t sp;
    uint64_t ip;
    uint64_t pstate;
};
#else
#error "only x86-64 and arm64 are supported"
#endif

/* That context: struct bpf_perf_event_data. */
struct perf_sample {
    struct sampled_registers registers;
    uint64_t period;
    uint64_t address;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

enum {
    MM_FILEPAGES,
    MM_ANONPAGES,
    NR_MM_COUNTERS = 4,
};

struct percpu_counter {
    long long count;
};

typedef struct {
    long long counter;
} atomic_long_t;

struct mm_rss_stat {
    atomic_long_t count[NR_MM_COUNTERS];
};

/* Before Linux 6.2. */
struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};

struct mm_struct {
    struct percpu_counter rss_stat[NR_MM_COUNTERS];
    unsigned long exec_vm;
    unsigned long start_stack;
    unsigned long arg_start;
    unsigned long arg_end;
};

struct vm_unmapped_area_info {
    unsigned long flags;
    unsigned long length;
};

struct signal_struct {
    atomic_t live;
    int group_exit_code;
    struct mm_struct *oom_mm;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[1];
};

struct thread_struct {
#if defined(__TARGET_ARCH_x86)
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct pt_regs {
#if defined(__TARGET_ARCH_x86)
    unsigned long di;
    unsigned long si;
    unsigned long dx;
    unsigned long r10;
    unsigned long orig_ax;
    unsigned long ip;
    unsigned long sp;
#else
    uint64_t regs[31];
    uint64_t sp;
    uint64_t pc;
    uint64_t orig_x0;
    int32_t syscallno;
#endif
};

struct super_block {
    unsigned long s_magic;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
    struct super_block *i_sb;
};

struct file {
    struct inode *f_inode;
    void *private_data;
};

struct in6_addr {
    uint8_t bytes[16];
};

struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    __u32 sk_max_ack_backlog;
};

struct socket {
    struct sock *sk;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct sched_info {
    unsigned long long run_delay;
};

/* Until Linux 5.14. */
struct task_struct___old {
    long state;
};

typedef struct {
    unsigned int val;
} kuid_t;

struct cred {
    kuid_t uid;
    kuid_t euid;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    struct cgroup_root *root;
};

struct task_struct {
    void *stack;
    unsigned int __state;
    unsigned int flags;
    struct sched_info sched_info;
    struct files_struct *files;
    int pid;
    int tgid;
    struct mm_struct *mm;
    const struct cred *cred;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    int exit_code;
    sigset_t blocked;
    struct thread_struct thread;
};

#pragma clang attribute pop
