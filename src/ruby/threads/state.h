/* A thread's state, as the `state` label and `snapshot` give it. */
#pragma once

#include "ruby/symbols/backtrace.h"

enum thread_state {
    STATE_HAD_CPU,
    STATE_WAITING_FOR_GVL,
    STATE_WAITING_FOR_CPU,
    STATE_SLEEPING,
    STATE_WAITING,
    STATE_BLOCKED,
    STATE_NETWORK,
    STATE_DISK,
    STATE_UNKNOWN,
    STATE_COUNT
};

const char *thread_state_name(enum thread_state state);

/* Of a thread that is asleep in the kernel, or parked. */
enum thread_state thread_state_of(const struct wait_facts *wait, const struct backtrace *backtrace);

/* Of a fiber that a scheduler has parked. `caller` called the scheduler. The mode is 0 unless it waits on an IO. */
enum thread_state fiber_state_of(const struct ruby_frame *caller, uint32_t descriptor_mode);

/* Whether a thread that the kernel calls runnable cannot go on until it has the GVL. `thread` is its address. */
bool thread_needs_gvl(const struct wait_facts *wait, uint64_t thread);
