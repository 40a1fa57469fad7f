#include "proc/tasks.h"

#include "proc/procfs.h"
#include "shared/syscalls.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PTHREAD_MAX_BYTES = 4096,
    LINE_BYTES = 1024,
    FIRST_BATCH = 8, /* of the newest threads; each further batch is twice as large */
    DOT_ENTRIES = 2,
};

struct tasks {
    pid_t pid;
    GTree *by_address;        /* an address inside a thread's struct pthread → its tid */
    GHashTable *by_inner_tid; /* for the threads that have no such address */
    size_t unsearched;        /* threads that the failed searches since the last full one could have read */
};

static gint compare_addresses(gconstpointer left, gconstpointer right)
{
    return GPOINTER_TO_SIZE(left) < GPOINTER_TO_SIZE(right) ? -1 : left != right;
}

struct tasks *tasks_new(pid_t pid)
{
    struct tasks *tasks = g_new(struct tasks, 1);
    *tasks = (struct tasks){pid, g_tree_new(compare_addresses), g_hash_table_new(NULL, NULL), 0};
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    g_tree_unref(tasks->by_address);
    g_hash_table_unref(tasks->by_inner_tid);
    g_free(tasks);
}

/* glibc tells the kernel of a list that it keeps in each thread's struct. That holds where Ruby's own note of the tid
 * does not: before 3.1, and after a fork. NULL with musl, and for a thread that has not begun or has gone. */
static void *robust_list_of(pid_t tid)
{
    void *list = NULL;
    size_t length;
    return syscall(SYS_get_robust_list, tid, &list, &length) == 0 ? list : NULL;
}

/* A thread's id in its own PID namespace, or 0. */
static pid_t inner_tid_of(pid_t tid)
{
    struct procfs_numbers ids = procfs_numbers(tid, "status", "\nNSpid:");
    return ids.count ? (pid_t)ids.at[ids.count - 1] : 0;
}

/* Gives whether it was known. */
static bool add_task(struct tasks *tasks, pid_t tid)
{
    void *list = robust_list_of(tid);
    void *key = list ? list : GINT_TO_POINTER(inner_tid_of(tid));
    void *before = list ? g_tree_lookup(tasks->by_address, key) : g_hash_table_lookup(tasks->by_inner_tid, key);
    if (list)
        g_tree_insert(tasks->by_address, key, GINT_TO_POINTER(tid));
    else if (key)
        g_hash_table_insert(tasks->by_inner_tid, key, GINT_TO_POINTER(tid));
    return GPOINTER_TO_INT(before) == tid;
}

static pid_t look_up(struct tasks *tasks, uint64_t pthread, pid_t inner_tid)
{
    GTreeNode *node = g_tree_lower_bound(tasks->by_address, GSIZE_TO_POINTER(pthread));
    if (node && GPOINTER_TO_SIZE(g_tree_node_key(node)) - pthread < PTHREAD_MAX_BYTES) {
        pid_t tid = GPOINTER_TO_INT(g_tree_node_value(node));
        if (robust_list_of(tid) == g_tree_node_key(node))
            return tid;
        g_tree_remove(tasks->by_address, g_tree_node_key(node));
    }
    pid_t tid = GPOINTER_TO_INT(g_hash_table_lookup(tasks->by_inner_tid, GINT_TO_POINTER(inner_tid)));
    return tid && task_exists(tasks->pid, tid) ? tid : 0;
}

/* Reads from a position to the end of the folder. Gives whether the first thread there was known. */
static bool add_tasks_from(struct tasks *tasks, DIR *folder, size_t position)
{
    bool known = false;
    seekdir(folder, (long)(DOT_ENTRIES + position));
    const struct dirent *entry;
    for (size_t index = 0; (entry = readdir(folder)); index++)
        known |= add_task(tasks, (pid_t)g_ascii_strtoll(entry->d_name, NULL, 10)) && index == 0;
    return known;
}

/* The kernel lists threads from the oldest, and counts them in the folder's links. A thread that had not begun when
 * its neighbours were read is found by a full search, which is made once in count / FIRST_BATCH failed ones. */
pid_t tasks_find(struct tasks *tasks, uint64_t pthread, pid_t inner_tid)
{
    pid_t tid = look_up(tasks, pthread, inner_tid);
    /* In our own PID namespace the two ids are the same. */
    if (!tid && inner_tid && GPOINTER_TO_SIZE(robust_list_of(inner_tid)) - pthread < PTHREAD_MAX_BYTES &&
        task_exists(tasks->pid, inner_tid))
        return inner_tid;
    g_autofree char *path = tid ? NULL : g_strdup_printf("/proc/%d/task", tasks->pid);
    DIR *folder = path ? opendir(path) : NULL;
    if (!folder)
        return tid;
    struct stat status;
    size_t count = fstat(dirfd(folder), &status) == 0 ? status.st_nlink - MIN(status.st_nlink, DOT_ENTRIES) : 0;
    size_t known = (size_t)g_tree_nnodes(tasks->by_address) + g_hash_table_size(tasks->by_inner_tid);
    if (tasks->unsearched >= count || known > 2 * (count + FIRST_BATCH)) {
        g_tree_remove_all(tasks->by_address);
        g_hash_table_remove_all(tasks->by_inner_tid);
        tasks->unsearched = 0;
    }
    size_t batch = FIRST_BATCH;
    while (!add_tasks_from(tasks, folder, count - MIN(batch, count)) && batch < count)
        batch *= 2;
    closedir(folder);
    tid = look_up(tasks, pthread, inner_tid);
    tasks->unsearched += tid ? 0 : FIRST_BATCH;
    return tid;
}

bool task_exists(pid_t pid, pid_t tid)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/task/%d", pid, tid);
    return access(folder, F_OK) == 0;
}

struct task_schedule task_schedule_of(pid_t pid, pid_t tid)
{
    g_autofree char *file = g_strdup_printf("task/%d/schedstat", tid);
    struct procfs_numbers counts = procfs_numbers(pid, file, "");
    return (struct task_schedule){counts.count ? tid : 0, (uint64_t)counts.at[0], (uint64_t)counts.at[1],
                                  (uint64_t)counts.at[2]};
}

uint64_t tasks_switches(pid_t pid)
{
    uint64_t switches = 0;
    g_autoptr(GArray) tids = procfs_tids(pid);
    for (guint index = 0; index < tids->len; index++)
        switches += task_schedule_of(pid, g_array_index(tids, pid_t, index)).switches;
    return switches;
}

/* As ps shows it. */
static char state_of(pid_t pid, pid_t tid)
{
    g_autofree char *file = g_strdup_printf("task/%d/stat", tid);
    g_autoptr(GString) status = procfs_read(pid, file, LINE_BYTES);
    const char *after_name = status ? strrchr(status->str, ')') : NULL;
    return (char)(after_name && after_name[1] ? after_name[2] : '?');
}

struct task_activity task_activity_of(pid_t pid, pid_t tid)
{
    struct task_activity activity = {.syscall = -1};
    /* "running", or "NUMBER 0xARGUMENT … 0xSP 0xPC" */
    g_autofree char *syscall_file = g_strdup_printf("task/%d/syscall", tid);
    g_autoptr(GString) call = procfs_read(pid, syscall_file, LINE_BYTES);
    activity.running = call && call->str[0] == 'r';
    if (call && g_ascii_isdigit(call->str[0])) {
        char *rest;
        activity.syscall = (int32_t)g_ascii_strtoll(call->str, &rest, 10);
        for (size_t index = 0; index < G_N_ELEMENTS(activity.arguments); index++)
            activity.arguments[index] = g_ascii_strtoull(rest, &rest, 16);
    }
    const char *pc = call ? strrchr(call->str, ' ') : NULL;
    const char *sp = pc ? memrchr(call->str, ' ', (size_t)(pc - call->str)) : NULL;
    if (sp)
        activity.position = (struct task_position){g_ascii_strtoull(sp, NULL, 16), g_ascii_strtoull(pc, NULL, 16)};
    /* A call that is known to block says enough. */
    if (!activity.running && syscall_kind_of(activity.syscall) == SYSCALL_OTHER) {
        char state = state_of(pid, tid);
        activity.running = state == 'R';
        activity.uninterruptible = state == 'D';
    }
    return activity;
}

uint32_t task_descriptor_mode(pid_t pid, int32_t descriptor)
{
    if (descriptor < 0)
        return 0;
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", pid, descriptor);
    /* The type alone, from the cache: the file may be on a server that does not answer. */
    struct statx status;
    return statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 ? status.stx_mode : 0;
}
