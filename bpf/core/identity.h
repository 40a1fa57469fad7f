/* Reports a process's user, title and cgroup while the agent has rules, since it may be gone before /proc is read. */
#pragma once

#include "core/maps.h"

extern uint32_t reports_identity; /* these two are set by user space */
extern uint32_t reports_environment;

enum identity_occasion {
    IDENTITY_SAMPLED, /* if the ring is full, the sample is what is lost */
    IDENTITY_RUNNING,
    IDENTITY_EXECUTED, /* the title is the next program's, and so may the user be */
};

/* Of the current task, whose process has this pid. Gives 0 if the ring is full. */
int identity_report(uint32_t pid, uint32_t occasion);

/* Sends the NAME=VALUE at this address, unless it is too long or the ring is full. */
int identity_report_variable(uint32_t pid, uint64_t address);

/* processes/environment.c: reports the current process's variables if they have changed. */
int environment_report(uint32_t pid, uint64_t now_ns);

static __always_inline void environment_report_if_due(const struct process_entry *entry, uint64_t now_ns)
{
    if (RARELY(reports_environment && now_ns >= entry->notes.environment_until_ns))
        environment_report(entry->image.pid, now_ns);
}

static __always_inline uint32_t effective_user(struct task_struct *task)
{
    return BPF_CORE_READ(task, cred, euid.val);
}
