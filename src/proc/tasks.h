/* A process's native threads, as /proc shows them. Looking does not disturb them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct tasks;

struct tasks *tasks_new(pid_t pid);
void tasks_free(struct tasks *tasks);

/* The tid, as we see it, of the thread with this pthread id, or failing that with this id in its own PID namespace.
 * 0 if there is none. It reads only as many threads as are newer than those that it knows. */
pid_t tasks_find(struct tasks *tasks, uint64_t pthread, pid_t inner_tid);

bool task_exists(pid_t pid, pid_t tid);

/* The scheduler's counts for a thread's whole life. `tid` is 0 if they cannot be read. */
struct task_schedule {
    pid_t tid;
    uint64_t ran_ns;
    uint64_t queued_ns;
    uint64_t switches; /* how often it has been given a CPU */
};

struct task_schedule task_schedule_of(pid_t pid, pid_t tid);
uint64_t tasks_switches(pid_t pid); /* of its present threads */

/* Where a thread left user space. Both are 0 if that is not known. */
struct task_position {
    uint64_t sp;
    uint64_t pc;
};

struct task_activity {
    bool running; /* or ready to */
    bool uninterruptible;
    int32_t syscall; /* -1 if it is in none */
    uint64_t arguments[3];
    struct task_position position;
};

struct task_activity task_activity_of(pid_t pid, pid_t tid);

/* The st_mode of what a process has open as `descriptor`, or 0. */
uint32_t task_descriptor_mode(pid_t pid, int32_t descriptor);
