#include "loader/features.h"

#include "loader/startup/kernel_types.h"
#include "proc/procfs.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define UPROBE_SOURCE "/sys/bus/event_source/devices/uprobe"
#define PARANOIA_FILE "/proc/sys/kernel/perf_event_paranoid"
#define LOCKDOWN_FILE "/sys/kernel/security/lockdown"
#define LOCKED_DOWN \
    "the kernel is in lockdown=confidentiality, in which BPF cannot read its memory; boot with lockdown=integrity"
#define PRIVILEGE_REMEDY "run with sudo, or with CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"

enum {
    OLDEST_MAJOR = 5,
    OLDEST_MINOR = 10,
};

static bool has_capability(unsigned int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, sets) == 0 && (sets[capability / 32].effective >> (capability % 32) & 1);
}

/* On these platforms no privilege can be had. */
static const char *privilege_remedy(const char *usual)
{
    const char *platform = g_getenv("AWS_EXECUTION_ENV");
    if (g_strcmp0(platform, "AWS_ECS_FARGATE") == 0)
        return "Fargate does not allow eBPF, so run the task on EC2 to profile it";
    return platform && g_str_has_prefix(platform, "AWS_Lambda_")
               ? "Lambda does not allow eBPF, so run the function on another host to profile it"
               : usual;
}

static bool check_privilege(GError **error)
{
    return has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)) ||
           fail_as(error, ERROR_DENIED, "loading BPF programs needs privilege; %s", privilege_remedy(PRIVILEGE_REMEDY));
}

static bool check_lockdown(GError **error)
{
    g_autofree char *modes = NULL;
    return !g_file_get_contents(LOCKDOWN_FILE, &modes, NULL, NULL) || !strstr(modes, "[confidentiality]") ||
           fail(error, LOCKED_DOWN);
}

/* Under lockdown the verifier does not know this helper. That tells where LOCKDOWN_FILE is not mounted, as in a
 * container. False, with errno, if it is refused for any reason. */
static bool can_read_kernel(void)
{
    const struct bpf_insn read_a_byte[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = 1},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };
    g_auto(descriptor) program =
        bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", read_a_byte, G_N_ELEMENTS(read_a_byte), NULL);
    return program >= 0;
}

static bool check_kernel_memory(GError **error)
{
    return check_lockdown(error) && (can_read_kernel() || features_explain("read kernel memory from BPF", error));
}

static bool check_release(GError **error)
{
    struct utsname host;
    uname(&host);
    char *rest;
    guint64 major = g_ascii_strtoull(host.release, &rest, 10);
    guint64 minor = *rest ? g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    return major > OLDEST_MAJOR || (major == OLDEST_MAJOR && minor >= OLDEST_MINOR) ||
           fail(error, "Linux %s is too old; boot %d.%d or later", host.release, OLDEST_MAJOR, OLDEST_MINOR);
}

static bool check_btf(GError **error)
{
    g_auto(descriptor) fd = file_open_regular(KERNEL_BTF);
    char first;
    return (fd >= 0 && read(fd, &first, 1) == 1) ||
           fail(error,
                "the kernel has no BTF at " KERNEL_BTF "; mount /sys, or boot a kernel with CONFIG_DEBUG_INFO_BTF=y");
}

static bool check_ring_buffers(GError **error)
{
    return libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) == 1 ||
           features_explain("create a BPF ring buffer", error);
}

static bool check_cpu_clock(GError **error)
{
    g_auto(descriptor) event = cpu_clock_open(sched_getcpu(), SECOND_NS);
    return event >= 0 || features_explain("open a CPU-clock perf event", error);
}

bool features_check_uprobes(GError **error)
{
    return access(UPROBE_SOURCE, F_OK) == 0 ||
           fail(error, "there is no " UPROBE_SOURCE "; boot a kernel with CONFIG_UPROBE_EVENTS=y, or allocations will "
                       "have no stacks, and GC pauses will be sampled and not timed");
}

bool features_has_growing_maps(void)
{
    struct bpf_map_create_opts options = {.sz = sizeof(options), .map_flags = BPF_F_NO_PREALLOC};
    g_auto(descriptor) map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, &options);
    const struct bpf_insn mention[] = {
        {.code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
        {0},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K},
        {.code = BPF_JMP | BPF_EXIT},
    };
    g_auto(descriptor) program =
        bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", mention, G_N_ELEMENTS(mention), NULL);
    return program >= 0;
}

const struct feature *features(void)
{
    static const struct feature TABLE[] = {
        {"kernel release", check_release},
        {"kernel BTF", check_btf},
        {"/proc", procfs_check},
        {"privilege", check_privilege},
        {"BPF ring buffers", check_ring_buffers},
        {"kernel memory", check_kernel_memory},
        {"CPU-clock events", check_cpu_clock},
        {"uprobes", features_check_uprobes},
        {NULL, NULL},
    };
    return TABLE;
}

bool features_check_descriptors(unsigned int wanted, GError **error)
{
    return descriptors_can_be_kept(wanted) || features_explain("keep descriptors for writing profiles", error);
}

/* Descriptors first: without them, the files of the other checks would seem to be missing. */
bool features_check_basics(GError **error)
{
    return features_check_descriptors(0, error) && check_privilege(error) && check_lockdown(error) &&
           check_btf(error) && procfs_check(error);
}

/* Levels above 2 are an addition of Debian's and Ubuntu's kernels, and their default. */
static bool perf_needs_admin(void)
{
    g_autofree char *level = NULL;
    return !has_capability(CAP_SYS_ADMIN) && g_file_get_contents(PARANOIA_FILE, &level, NULL, NULL) &&
           g_ascii_strtoll(level, NULL, 10) > 2;
}

/* libbpf has tried to lift it. Later kernels charge maps to the cgroup instead. */
static bool maps_have_a_lock_limit(void)
{
    struct utsname host;
    struct rlimit limit;
    return uname(&host) == 0 && g_str_has_prefix(host.release, "5.10.") && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
           limit.rlim_cur != RLIM_INFINITY;
}

bool features_explain(const char *what, GError **error)
{
    int cause = errno;
    g_autoptr(GError) too_old = NULL;
    const char *remedy = "set RBPROF_DEBUG=1 to see the kernel's reasons";
    if (!check_release(&too_old))
        remedy = too_old->message;
    else if (cause == EINVAL && !can_read_kernel() && errno == EINVAL)
        remedy = LOCKED_DOWN;
    else if (cause == EPERM && maps_have_a_lock_limit())
        remedy = "Linux 5.10 counts BPF maps as locked memory; give CAP_SYS_RESOURCE, or raise `ulimit -l`";
    else if (cause == EPERM)
        remedy = PRIVILEGE_REMEDY " in the host's user namespace, and let seccomp allow bpf and perf_event_open";
    else if (cause == EACCES && perf_needs_admin())
        remedy = "give CAP_SYS_ADMIN, or run `sysctl kernel.perf_event_paranoid=2`";
    else if (cause == EMFILE)
        remedy = "raise the limit with `ulimit -n`";
    return fail(error, "cannot %s: %s; %s", what, g_strerror(cause),
                cause == EMFILE ? remedy : privilege_remedy(remedy));
}

static int open_software_event(uint64_t kind, int cpu, uint64_t period)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = kind,
        .sample_period = period,
        .disabled = 1,
        .exclude_idle = 1,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int cpu_clock_open(int cpu, uint64_t period_ns)
{
    return open_software_event(PERF_COUNT_SW_CPU_CLOCK, cpu, period_ns);
}

int page_faults_open(int cpu)
{
    return open_software_event(PERF_COUNT_SW_PAGE_FAULTS, cpu, 1);
}
