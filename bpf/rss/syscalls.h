/* The system calls that map pages without faults. The second argument of each is a length in bytes. */
#pragma once

#include "core/tasks.h"

#if defined(__TARGET_ARCH_x86)
#define SYSCALL_MMAP 9
#define SYSCALL_MREMAP 25
#define SYSCALL_MADVISE 28
#define SYSCALL_MLOCK 149
#define SYSCALL_MLOCK2 325
#define FIRST_ARGUMENT di
#define SECOND_ARGUMENT si
#define THIRD_ARGUMENT dx
#define FOURTH_ARGUMENT r10
#else
#define SYSCALL_MMAP 222
#define SYSCALL_MREMAP 216
#define SYSCALL_MADVISE 233
#define SYSCALL_MLOCK 228
#define SYSCALL_MLOCK2 284
#define FIRST_ARGUMENT orig_x0
#define SECOND_ARGUMENT regs[1]
#define THIRD_ARGUMENT regs[2]
#define FOURTH_ARGUMENT regs[3]
#endif

enum {
    PROT_WRITE = 0x2,
    MAP_PRIVATE = 0x2,
    MAP_TYPE = 0xf,
    MAP_LOCKED = 0x2000,
    MAP_POPULATE = 0x8000,
    MADV_POPULATE_WRITE = 23,
    MADV_COLLAPSE = 25,
};

/* How many pages the current call's length covers from that address. */
static __always_inline uint64_t pages_of_call(uint64_t address)
{
    const struct pt_regs *registers = user_registers();
    uint64_t bytes = (address & (settings.page_bytes - 1)) + BPF_CORE_READ(registers, SECOND_ARGUMENT);
    return (bytes + settings.page_bytes - 1) >> settings.page_shift;
}
