/* Translates the kernel's ids into those of the profiler's PID namespace, which are the ones that its /proc shows. */
#include "core/tasks.h"

enum {
    MAX_PID_NAMESPACE_LEVEL = 32
};

/* The number at one level of nesting, if the namespace at that level is the profiler's. */
static __always_inline uint32_t number_at(struct pid *pid, uint64_t level)
{
    uint64_t numbers = (uint64_t)pid + bpf_core_field_offset(pid->numbers);
    struct upid *number = (struct upid *)(numbers + level * bpf_core_type_size(struct upid));
    return BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace ? (uint32_t)BPF_CORE_READ(number, nr) : 0;
}

__noinline uint32_t visible_number(uint64_t pid)
{
    struct pid *kernel_pid = (struct pid *)pid;
    uint32_t deepest = BPF_CORE_READ(kernel_pid, level);

    if (state.pid_level)
        return deepest >= state.pid_level ? number_at(kernel_pid, state.pid_level) : 0;

    /* A process cannot learn how deep its own namespace is, so the first task found inside it tells. */
    for (uint32_t level = 1; level <= MAX_PID_NAMESPACE_LEVEL && level <= deepest; level++) {
        uint32_t number = number_at(kernel_pid, level);
        if (number) {
            state.pid_level = level;
            return number;
        }
    }
    return 0;
}
