/* What uprobes cost, beyond the time that their programs can measure. */
#pragma once

#include <stdint.h>

/* What the kernel does with the instruction that a breakpoint has displaced. */
enum trap_kind {
    TRAP_EMULATED,
    TRAP_STEPPED,
    TRAP_KINDS
};

/* User space measures these on the host. */
struct probe_costs {
    uint32_t trap_ns[TRAP_KINDS];
    uint32_t cold_ns;   /* the part of either that a trap saves if it closely follows another */
    uint32_t attach_ns; /* to attach a group of uprobes and detach it again */
    uint32_t stack_ns;  /* to name a stack and enter it */
};
