/* What /proc says of processes. Any of them may end at any moment, so each answer can be "nothing". */
#pragma once

#include "util/errors.h"

#include <stdint.h>
#include <sys/types.h>

struct process_status {
    pid_t parent;
    char state; /* as ps(1) shows it */
    bool kernel_thread;
    bool forked; /* and has executed no program since */
    uint32_t threads;
    uint64_t stack_start;
    uint64_t age_ns;
};

/* Fails if /proc belongs to another PID namespace than ours, whose numbers would mean other processes. */
bool procfs_check(GError **error);

GArray *procfs_pids(void);      /* of pid_t, ascending */
GArray *procfs_tids(pid_t pid); /* likewise, from the oldest */

/* At most `limit` bytes of /proc/PID/NAME, or NULL and errno. */
GString *procfs_read(pid_t pid, const char *name, size_t limit);

/* The decimal numbers that follow the first `key` in that file. The rest are 0. */
struct procfs_numbers {
    size_t count;
    int64_t at[33]; /* PID namespaces nest 32 deep */
} procfs_numbers(pid_t pid, const char *name, const char *key);

/* Fails with ERROR_GONE, ERROR_DENIED or ERROR_FAILED, as errno says after a read of /proc/PID. */
bool procfs_fail(pid_t pid, GError **error);

bool procfs_status(pid_t pid, struct process_status *status); /* false for a zombie too */
pid_t procfs_forked_from(pid_t pid);                          /* its parent, if both still run the same program; or 0 */
pid_t procfs_process_of(pid_t tid);                           /* the process that a thread belongs to, or 0 */
uid_t procfs_user(pid_t pid);                                 /* the effective one, or (uid_t)-1 */
char *procfs_program(pid_t pid);                              /* the kernel's name for it, or NULL */
GString *procfs_arguments(pid_t pid);                         /* each ends with a NUL; or NULL */
char *procfs_title(pid_t pid);                                /* UTF-8, or NULL */
char *procfs_variable(pid_t pid, const char *name);           /* from the environment that it started with, or NULL */

int64_t procfs_own_clock_offset_ns(void); /* of CLOCK_MONOTONIC in our time namespace, from the kernel's */
uint64_t procfs_rss(pid_t pid);           /* in bytes; 0 if it has gone */
uint64_t procfs_own_peak_rss(void);       /* in bytes */

/* The title that ps(1) would show, from the first `available` bytes of an argument area of `length` bytes. */
char *title_from_arguments(const char *bytes, size_t available, size_t length);
