/* The machine stack of a thread that is asleep, read from /proc, for a wait that the kernel did not see begin. */
#pragma once

#include "ruby/threads/snapshot.h"
#include "shared/native.h"

/* NULL if the thread has moved since its Ruby stack was read. Free it with g_free. */
struct native_capture *sleeper_capture(pid_t pid, const struct thread_snapshot *snapshot);

/* Its kernel frames, as /proc/PID/stack words them; empty without CAP_SYS_ADMIN. */
char *sleeper_kernel_stack(pid_t pid, pid_t tid);
