/* What the current task is about to wait on, from the kernel's own tables. */
#pragma once

#include "core/maps.h"

/* Fills in all of sample.wait that comes of the system call, and sample.peer, for the loaded thread. */
int describe_wait(walk_ref ref);

static __always_inline int32_t syscall_of(const struct pt_regs *registers)
{
#if defined(__TARGET_ARCH_x86)
    return (int32_t)BPF_CORE_READ(registers, orig_ax);
#else
    return BPF_CORE_READ(registers, syscallno);
#endif
}
