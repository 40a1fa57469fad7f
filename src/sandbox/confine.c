/* Takes away all that a parser does not need. */
#include "sandbox/protocol.h"

#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

enum {
    NO_USER = 65535, /* -1 in 16 bits, and so never assigned. As `nobody`, others could signal the parsers. */
    NICENESS = -10,  /* as the profiler's: a new process goes unprofiled until its parser has answered */
};

bool drop_privilege(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (syscall(SYS_capget, &header, held) != 0 || chdir("/") != 0)
        return false;

    /* These three take capabilities that a service may lack. Its uid then stays, and seccomp makes it of no use. */
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);
    g_auto(descriptor) oom_score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    file_write_all(oom_score, "1000", strlen("1000"));
    if (setgroups(0, NULL) == 0 && setresgid(NO_USER, NO_USER, NO_USER) == 0 &&
        setresuid(NO_USER, NO_USER, NO_USER) != 0 && errno != EPERM)
        return false;

    /* A process with our uid must not be able to trace a parser, and take other users' descriptors from it. */
    bool was_privileged = held[0].permitted || held[1].permitted;
    return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           (!was_privileged || prctl(PR_SET_DUMPABLE, 0) == 0);
}

#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define ALLOW_IF(call, argument, value) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[argument])), \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), DENY
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

/* A parser cannot open a file, make a socket, fork or signal. glibc calls newfstatat for fstat, libelf calls fcntl,
 * and AddressSanitizer sigaltstack. */
static bool filter_system_calls(void)
{
    static struct sock_filter FILTER[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0),
        DENY,
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(pread64),
        ALLOW(recvmsg),
        ALLOW(sendmsg),
        ALLOW(close),
        ALLOW(fstat),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(clock_gettime),
        ALLOW(getrusage),
        ALLOW(sigaltstack),
        ALLOW(exit_group),
        ALLOW_IF(fcntl, 1, F_GETFD),
        ALLOW_IF(newfstatat, 3, AT_EMPTY_PATH),
        DENY,
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){G_N_ELEMENTS(FILTER), FILTER}) == 0;
}

static bool lower_limit(int resource, rlim_t limit)
{
    struct rlimit present;
    return getrlimit(resource, &present) == 0 &&
           setrlimit(resource, &(struct rlimit){MIN(limit, present.rlim_max), MIN(limit, present.rlim_max)}) == 0;
}

bool confine_parser(uint64_t memory_bytes, bool slow)
{
    if (slow)
        setpriority(PRIO_PROCESS, 0, 0);
    g_auto(descriptor) sizes = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) pages = file_read(sizes, MAX_PAYLOAD_BYTES);
    return pages && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && lower_limit(RLIMIT_CORE, 0) &&
           lower_limit(RLIMIT_CPU, PARSER_CPU_SECONDS) &&
           lower_limit(RLIMIT_AS, g_ascii_strtoull(pages->str, NULL, 10) * (uint64_t)getpagesize() + memory_bytes) &&
           filter_system_calls();
}
