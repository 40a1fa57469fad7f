/* Reports a process's user, title and cgroup while the agent has rules, since it may be gone before /proc is read. */
#pragma once

#include "core/maps.h"

extern uint32_t reports_identity; /* set by user space */

enum identity_occasion {
    IDENTITY_SAMPLED, /* if the ring is full, the sample is what is lost */
    IDENTITY_RUNNING,
    IDENTITY_EXECUTED, /* the title is the next program's, and so may the user be */
};

/* Of the current task, whose process has this pid. Gives 0 if the ring is full. */
int identity_report(uint32_t pid, uint32_t occasion);

static __always_inline uint32_t effective_user(struct task_struct *task)
{
    return BPF_CORE_READ(task, cred, euid.val);
}
