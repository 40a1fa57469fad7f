/* The VM and the kernel are asked first. Method names settle only what looks alike to both: sleep, Thread#join and
 * Queue#pop all put a thread to sleep in the same way. */
#include "ruby/threads/state.h"

#include "profile/labels.h"
#include "shared/syscalls.h"

#include <string.h>
#include <sys/stat.h>

static const char *const NAMES[STATE_COUNT] = {
    [STATE_HAD_CPU] = STATE_TEXT_HAD_CPU,
    [STATE_WAITING_FOR_GVL] = STATE_TEXT_WAITING_FOR_GVL,
    [STATE_WAITING_FOR_CPU] = STATE_TEXT_WAITING_FOR_CPU,
    [STATE_SLEEPING] = STATE_TEXT_SLEEPING,
    [STATE_WAITING] = STATE_TEXT_WAITING,
    [STATE_BLOCKED] = STATE_TEXT_BLOCKED,
    [STATE_NETWORK] = STATE_TEXT_NETWORK,
    [STATE_DISK] = STATE_TEXT_DISK,
    [STATE_UNKNOWN] = STATE_TEXT_UNKNOWN,
};

static const struct {
    const char *name;
    enum thread_state state;
} CORE_METHODS[] = {
    {"Kernel#sleep", STATE_SLEEPING}, {"Kernel.sleep", STATE_SLEEPING}, {"Thread.stop", STATE_SLEEPING},
    {"Thread#join", STATE_BLOCKED},   {"Thread#value", STATE_BLOCKED},  {"Ractor#join", STATE_BLOCKED},
    {"Ractor#value", STATE_BLOCKED},  {"File#flock", STATE_BLOCKED},
};

/* The VM notes the mutex that a thread waits for, but not a fiber's. */
static const char *const LOCKING_METHODS[] = {"Thread::Mutex#lock",
                                              "Thread::Mutex#synchronize",
                                              "Monitor#enter",
                                              "Monitor#synchronize",
                                              "Thread::Monitor#enter",
                                              "Thread::Monitor#synchronize",
                                              NULL};

const char *thread_state_name(enum thread_state state)
{
    return NAMES[state];
}

static enum thread_state state_by_method(const struct ruby_frame *leaf, enum thread_state otherwise)
{
    for (size_t index = 0; index < G_N_ELEMENTS(CORE_METHODS); index++)
        if (strcmp(leaf->name, CORE_METHODS[index].name) == 0)
            return CORE_METHODS[index].state;
    /* The socket library resolves names on threads of its own, and waits for them. */
    return leaf->kind == FRAME_KIND_EXTENSION && g_str_has_suffix(leaf->file, "/socket.so") ? STATE_NETWORK : otherwise;
}

static enum thread_state state_by_kernel(const struct wait_facts *wait, enum syscall_kind kind)
{
    if (S_ISSOCK(wait->descriptor_mode))
        return STATE_NETWORK;
    if (S_ISREG(wait->descriptor_mode) || S_ISBLK(wait->descriptor_mode) || S_ISDIR(wait->descriptor_mode))
        return STATE_DISK;
    if (kind == SYSCALL_SLEEP)
        return STATE_SLEEPING;
    if (kind == SYSCALL_FILE_LOCK)
        return STATE_BLOCKED;
    if (kind == SYSCALL_WAIT || kind == SYSCALL_ON_DESCRIPTOR)
        return STATE_WAITING;
    /* A page that has to be read in, or a file that has to be looked up. */
    return kind == SYSCALL_OTHER && (wait->flags & WAIT_UNINTERRUPTIBLE) ? STATE_DISK : STATE_UNKNOWN;
}

enum thread_state thread_state_of(const struct wait_facts *wait, const struct backtrace *backtrace)
{
    enum syscall_kind kind = syscall_kind_of(wait->syscall);
    bool in_vm = kind == SYSCALL_FUTEX || (wait->flags & WAIT_PARKED);

    if (wait->flags & WAIT_PREEMPTED)
        return STATE_WAITING_FOR_CPU;
    if ((wait->flags & WAIT_SEEN_IN_QUEUE) || (in_vm && (wait->flags & WAIT_FOR_GVL)))
        return STATE_WAITING_FOR_GVL;
    if (wait->flags & WAIT_FOR_MUTEX)
        return STATE_BLOCKED;
    enum thread_state state = state_by_kernel(wait, kind);
    if (state != STATE_UNKNOWN)
        return state;
    /* Chosen to run but not started yet, or held up by one of the VM's own locks. */
    if (in_vm && (wait->flags & WAIT_RUNNABLE) && !(wait->flags & WAIT_OUTSIDE_GVL))
        return wait->flags & WAIT_HOLDS_GVL ? STATE_BLOCKED : STATE_WAITING_FOR_GVL;
    return state_by_method(backtrace->entries[0].frame,
                           kind == SYSCALL_OTHER && !in_vm ? STATE_UNKNOWN : STATE_WAITING);
}

enum thread_state fiber_state_of(const struct ruby_frame *caller, uint32_t descriptor_mode)
{
    if (descriptor_mode)
        return state_by_kernel(&(struct wait_facts){.descriptor_mode = descriptor_mode}, SYSCALL_ON_DESCRIPTOR);
    return g_strv_contains(LOCKING_METHODS, caller->name) ? STATE_BLOCKED : state_by_method(caller, STATE_WAITING);
}

bool thread_needs_gvl(const struct wait_facts *wait, uint64_t thread)
{
    bool in_ruby = (wait->flags & (WAIT_RUNNABLE | WAIT_OUTSIDE_GVL)) == WAIT_RUNNABLE;
    return (wait->flags & WAIT_FOR_GVL) || (in_ruby && wait->gvl_holder && wait->gvl_holder != thread);
}
