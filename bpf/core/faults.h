/* Page faults come to the CPU sampler's program, so that the walker is verified once for both. bpf/rss/ has these. */
#pragma once

#include "core/maps.h"

enum {
    CHOICE_LEVEL_SHIFT = 8
};

/* The event of page faults has a period of 1, and the CPU clock's is in nanoseconds. */
static __always_inline bool is_fault(const struct perf_sample *context)
{
    return settings.faults && context->period == 1;
}

/* 0 unless the current task's stack is wanted. Otherwise enum fault_flags, with the level above them. */
uint32_t fault_choose(uint64_t address);

/* Completes the walk's sample, once it has its stack, and pays for it. */
int fault_describe(walk_ref ref, uint64_t address, uint32_t choice);
