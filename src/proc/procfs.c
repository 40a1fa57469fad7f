#include "proc/procfs.h"

#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALL_FILE_BYTES = 16 * 1024,
    MAX_TITLE_BYTES = 32 * 1024,
    MAX_ENVIRONMENT_BYTES = 2 * 1024 * 1024,
    MAX_PROGRAM_BYTES = 64,
    FORKED_WITHOUT_EXEC_FLAG = 0x40,
    KERNEL_THREAD_FLAG = 0x200000,
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_FLAGS = 6,
    STAT_THREADS = 17,
    STAT_START = 19,
    STAT_STACK = 25,
};

bool procfs_check(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    if (!self || g_ascii_strtoll(self, NULL, 10) != getpid())
        return fail(error, "/proc is not that of this PID namespace; mount one, as `unshare --mount-proc` does");
    return true;
}

static GArray *ids_in(const char *path)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t number = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (number > 0)
            g_array_append_val(numbers, number);
    }
    return numbers;
}

GArray *procfs_pids(void)
{
    return ids_in("/proc");
}

GArray *procfs_tids(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return ids_in(path);
}

GString *procfs_read(pid_t pid, const char *name, size_t limit)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    g_auto(descriptor) fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read(fd, limit);
}

bool procfs_fail(pid_t pid, GError **error)
{
    if (errno == ENOENT || errno == ESRCH)
        return fail_as(error, ERROR_GONE, "there is no process %d; `rbprof-bpf ps` lists the Ruby ones", pid);
    if (errno == EACCES || errno == EPERM)
        return fail_as(error, ERROR_DENIED,
                       "may not read process %d; run with sudo, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH", pid);
    return fail_errno(error, "cannot read process %d", pid);
}

bool procfs_status(pid_t pid, struct process_status *status)
{
    g_autoptr(GString) line = procfs_read(pid, "stat", SMALL_FILE_BYTES);
    /* The name, in parentheses, may hold anything. */
    const char *after_name = line ? strrchr(line->str, ')') : NULL;
    if (!after_name || !after_name[1])
        return false;
    g_auto(GStrv) fields = g_strsplit(after_name + 2, " ", STAT_STACK + 2);
    if (g_strv_length(fields) <= STAT_STACK)
        return false;

    uint64_t start_ns = g_ascii_strtoull(fields[STAT_START], NULL, 10) * (SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
    uint64_t flags = g_ascii_strtoull(fields[STAT_FLAGS], NULL, 10);
    *status = (struct process_status){
        .parent = (pid_t)g_ascii_strtoll(fields[STAT_PARENT], NULL, 10),
        .state = fields[STAT_STATE][0],
        .kernel_thread = (flags & KERNEL_THREAD_FLAG) != 0,
        .forked = (flags & FORKED_WITHOUT_EXEC_FLAG) != 0,
        .stack_start = g_ascii_strtoull(fields[STAT_STACK], NULL, 10),
        .threads = (uint32_t)g_ascii_strtoull(fields[STAT_THREADS], NULL, 10),
        .age_ns = now_ns > start_ns ? now_ns - start_ns : 0,
    };
    return (status->state != 'Z' && status->state != 'X') || status->threads > 1;
}

pid_t procfs_forked_from(pid_t pid)
{
    struct process_status child;
    struct process_status parent;
    /* An orphan's new parent has its stack at another address. */
    bool is_copy = procfs_status(pid, &child) && child.forked && procfs_status(child.parent, &parent) &&
                   child.stack_start && child.stack_start == parent.stack_start;
    return is_copy ? child.parent : 0;
}

struct procfs_numbers procfs_numbers(pid_t pid, const char *name, const char *key)
{
    struct procfs_numbers numbers = {0};
    g_autoptr(GString) text = procfs_read(pid, name, SMALL_FILE_BYTES);
    char *line = text ? strstr(text->str, key) : NULL;
    for (char *at = line ? line + strlen(key) : NULL, *end; at && numbers.count < G_N_ELEMENTS(numbers.at); at = end) {
        int64_t number = g_ascii_strtoll(at, &end, 10);
        if (end == at)
            break;
        numbers.at[numbers.count++] = number;
    }
    return numbers;
}

pid_t procfs_process_of(pid_t tid)
{
    return (pid_t)procfs_numbers(tid, "status", "\nTgid:").at[0];
}

uid_t procfs_user(pid_t pid)
{
    struct procfs_numbers uids = procfs_numbers(pid, "status", "\nUid:");
    return uids.count > 1 ? (uid_t)uids.at[1] : (uid_t)-1;
}

int64_t procfs_own_clock_offset_ns(void)
{
    struct procfs_numbers offset = procfs_numbers(getpid(), "timens_offsets", "monotonic");
    return offset.at[0] * (int64_t)SECOND_NS + offset.at[1];
}

uint64_t procfs_rss(pid_t pid)
{
    return (uint64_t)procfs_numbers(pid, "statm", "").at[1] * (uint64_t)getpagesize();
}

uint64_t procfs_own_peak_rss(void)
{
    return (uint64_t)procfs_numbers(getpid(), "status", "\nVmHWM:").at[0] * 1024;
}

char *title_from_arguments(const char *bytes, size_t available, size_t length)
{
    /* A title that has overwritten the last NUL runs on into the environment, to the next one. */
    if (length > 0 && length <= available && bytes[length - 1] != '\0')
        length = strnlen(bytes, available);
    length = MIN(length, available);
    while (length > 0 && (bytes[length - 1] == '\0' || bytes[length - 1] == ' '))
        length--;

    g_autofree char *spaced = g_malloc(length + 1);
    for (size_t at = 0; at < length; at++)
        spaced[at] = (char)(bytes[at] ? bytes[at] : ' ');
    return text_from_bytes(spaced, length);
}

char *procfs_program(pid_t pid)
{
    g_autoptr(GString) name = procfs_read(pid, "comm", MAX_PROGRAM_BYTES);
    return name && name->len > 1 ? text_from_bytes(name->str, name->len - 1) : NULL;
}

GString *procfs_arguments(pid_t pid)
{
    return procfs_read(pid, "cmdline", MAX_TITLE_BYTES);
}

char *procfs_title(pid_t pid)
{
    g_autoptr(GString) arguments = procfs_arguments(pid);
    return arguments ? title_from_arguments(arguments->str, arguments->len, arguments->len + 1) : NULL;
}

char *procfs_variable(pid_t pid, const char *name)
{
    g_autoptr(GString) environment = procfs_read(pid, "environ", MAX_ENVIRONMENT_BYTES);
    size_t name_length = strlen(name);

    for (size_t at = 0; environment && at < environment->len; at += strlen(environment->str + at) + 1) {
        const char *entry = environment->str + at;
        if (strncmp(entry, name, name_length) == 0 && entry[name_length] == '=')
            return text_from_bytes(entry + name_length + 1, strlen(entry + name_length + 1));
    }
    return NULL;
}
