/* Facts about the kernel's tasks. */
#pragma once

#include "core/maps.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU

/* From Linux 5.15. */
static __always_inline bool has_typed_task(void)
{
    return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs);
}

static __always_inline struct task_struct *current_task(void)
{
    return has_typed_task() ? bpf_get_current_task_btf() : (struct task_struct *)bpf_get_current_task();
}

/* Reads a member of current_task() or of user_registers(), with a plain load where the verifier knows their types. */
#define CURRENT_READ(pointer, member) (has_typed_task() ? (pointer)->member : BPF_CORE_READ(pointer, member))

/* Of the running task's memory; 0 if it cannot be read. */
static __always_inline uint64_t user_word(uint64_t address)
{
    uint64_t word;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* The number of a `struct pid` in the profiler's PID namespace, or 0 if it is outside. */
uint32_t visible_number(uint64_t pid);

static __always_inline uint32_t visible_tid(struct task_struct *task)
{
    if (settings.pid_namespace == INITIAL_PID_NAMESPACE)
        return (uint32_t)BPF_CORE_READ(task, pid);
    return visible_number((uint64_t)BPF_CORE_READ(task, thread_pid));
}

static __always_inline uint32_t visible_pid(struct task_struct *task)
{
    if (settings.pid_namespace == INITIAL_PID_NAMESPACE)
        return (uint32_t)BPF_CORE_READ(task, tgid);
    return visible_number((uint64_t)BPF_CORE_READ(task, group_leader, thread_pid));
}

/* The same for the running task, without a read. */
static __always_inline uint32_t current_tid(void)
{
    return settings.pid_namespace == INITIAL_PID_NAMESPACE ? (uint32_t)bpf_get_current_pid_tgid()
                                                           : visible_tid(current_task());
}

static __always_inline uint32_t current_pid(void)
{
    return settings.pid_namespace == INITIAL_PID_NAMESPACE ? (uint32_t)(bpf_get_current_pid_tgid() >> 32)
                                                           : visible_pid(current_task());
}

static __always_inline uint64_t current_thread_pointer(void)
{
#if defined(__TARGET_ARCH_x86)
    return CURRENT_READ(current_task(), thread.fsbase);
#else
    return CURRENT_READ(current_task(), thread.uw.tp_value);
#endif
}

/* Where the kernel saved the running task's registers as it left user mode: at the top of its kernel stack. */
static __always_inline const void *user_registers(void)
{
    enum {
        KERNEL_STACK_BYTES = 16 * 1024 /* except with KASAN, or with 64 KiB pages */
    };
    if (has_typed_task())
        return (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    struct task_struct *task = current_task();
    return (const char *)BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES - bpf_core_type_size(struct pt_regs);
}

static __always_inline uint64_t instruction_pointer_of(const struct pt_regs *registers)
{
#if defined(__TARGET_ARCH_x86)
    return CURRENT_READ(registers, ip);
#else
    return CURRENT_READ(registers, pc);
#endif
}

static __always_inline int32_t syscall_of(const struct pt_regs *registers)
{
#if defined(__TARGET_ARCH_x86)
    return (int32_t)CURRENT_READ(registers, orig_ax);
#else
    return CURRENT_READ(registers, syscallno);
#endif
}

/* Anonymous pages, or those of files. As /proc gives them, but for what the CPUs have yet to add to the counter. */
static __always_inline uint64_t resident_pages(struct task_struct *task, bool anonymous)
{
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct mm_struct___atomic *older = (void *)mm;
    int64_t pages;
    if (bpf_core_field_exists(older->rss_stat.count))
        pages = anonymous ? BPF_CORE_READ(older, rss_stat.count[MM_ANONPAGES].counter)
                          : BPF_CORE_READ(older, rss_stat.count[MM_FILEPAGES].counter);
    else
        pages = anonymous ? BPF_CORE_READ(mm, rss_stat[MM_ANONPAGES].count)
                          : BPF_CORE_READ(mm, rss_stat[MM_FILEPAGES].count);
    return pages > 0 ? (uint64_t)pages : 0;
}

static __always_inline uint64_t resident_bytes(struct task_struct *task)
{
    return (resident_pages(task, false) + resident_pages(task, true)) * settings.page_bytes;
}

/* Adds to a hash map, and counts it in `lost` if that is full. */
static __always_inline bool add_entry(void *map, const uint32_t *key, const void *entry, uint64_t flags, uint64_t *lost)
{
    enum {
        MAP_FULL = -7 /* E2BIG */
    };
    int error = (int)bpf_map_update_elem(map, key, entry, flags);
    if (error == MAP_FULL)
        __sync_fetch_and_add(lost, 1);
    return error == 0;
}

static __always_inline bool add_process(const struct process_entry *entry, uint64_t flags)
{
    return add_entry(&processes, &entry->image.pid, entry, flags, &state.lost_processes);
}

/* Whether the scheduler hook keeps clocks for its threads. */
static __always_inline bool is_clocked(const struct process_entry *process)
{
    return settings.wall && process && process->state == PROCESS_RUBY && !process->pace.polled;
}
