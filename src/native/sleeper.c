#include "native/sleeper.h"

#include "proc/memory.h"
#include "proc/procfs.h"

#include <unistd.h>

enum {
    MAX_KERNEL_STACK_TEXT_BYTES = 16 * 1024
};

struct native_capture *sleeper_capture(pid_t pid, const struct thread_snapshot *snapshot)
{
    const struct task_position *asleep = &snapshot->position;
    g_autoptr(Memory) memory = asleep->sp && asleep->sp <= INT64_MAX ? memory_open(pid, NULL) : NULL;
    if (!memory)
        return NULL;
    uint64_t start = asleep->sp - NATIVE_RED_ZONE_BYTES;
    size_t wanted = MIN(snapshot->vm_stack - start, NATIVE_MAX_STACK_BYTES);
    g_autofree struct native_capture *capture = g_malloc(sizeof(*capture) + wanted);
    /* The read stops short at the end of the stack's mapping. */
    ssize_t count = pread(memory->fd, capture->stack, wanted, (off_t)start);
    struct task_position now = task_activity_of(pid, snapshot->tid).position;
    if (count <= 0 || now.sp != asleep->sp || now.pc != asleep->pc)
        return NULL;

    capture->ip = asleep->pc;
    capture->sp = asleep->sp;
    capture->handler = snapshot->root_pc ? memory_word(memory, memory_word(memory, snapshot->root_pc)) : 0;
    capture->code_pages = 0;
    capture->kernel_count = 0;
    capture->stack_start = start;
    capture->stack_bytes = (uint32_t)count;
    capture->flags = NATIVE_ONLY_SP | (count < NATIVE_MAX_STACK_BYTES ? NATIVE_WHOLE_STACK : 0);
    return g_steal_pointer(&capture);
}

char *sleeper_kernel_stack(pid_t pid, pid_t tid)
{
    g_autofree char *file = g_strdup_printf("task/%d/stack", tid);
    g_autoptr(GString) text = procfs_read(pid, file, MAX_KERNEL_STACK_TEXT_BYTES);
    return g_strdup(text ? text->str : "");
}
