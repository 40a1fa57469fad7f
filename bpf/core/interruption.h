/* For a sample that is taken at any instruction, and so may have landed while a frame was half pushed, or in a
 * JIT's code. */
#pragma once

#include "core/tasks.h"

/* The event's own registers will not do: they are the kernel's if the clock struck during another interrupt. */
static __always_inline void note_interruption(walk_ref ref)
{
    struct walk *walk = bpf_map_lookup_elem(&walks, &ref);
    if (!walk)
        return;
    const struct sampled_registers *registers = (const void *)walk->body_copy;
    struct interruption *interruption = &walk->sample.interruption;
    bpf_probe_read_kernel(walk->body_copy, sizeof(*registers), user_registers());
    for (uint32_t number = 0; number < GENERAL_REGISTERS; number++)
        interruption->registers[number] = registers->general[number];
    interruption->ip = registers->ip;
    interruption->top_frame = walk->stack.top_frame;
    interruption->top_frame_pointer = walk->thread.ec + walk->build.layout.ec_frame;
    if (!walk_in_binary(walk, interruption->ip)) {
        interruption->outside_binary = 1;
        if (walk->build.layout.jit_pushes_early)
            bpf_probe_read_user(interruption->code, sizeof(interruption->code), (const void *)interruption->ip);
    }
    walk_place_jit_frame(ref, registers->sp);
}
