/* For a sample that is taken at any instruction, and so may have landed while a frame was half pushed, or in a
 * JIT's code. */
#pragma once

#include "core/sample.h"
#include "core/tasks.h"
#include "walk/jit/use.h"

/* The event's own registers will not do: they are the kernel's if the clock struck during another interrupt. */
static __always_inline void note_interruption(walk_ref ref, struct walk *walk)
{
    const struct pt_regs *registers = user_registers();
    struct interruption *interruption = &walk->sample.interruption;
    bpf_probe_read_kernel(interruption->registers, sizeof(interruption->registers), registers);
    interruption->ip = instruction_pointer_of(registers);
    interruption->top_frame = walk->stack.top_frame;
    interruption->top_frame_pointer = walk->thread.ec + walk->build.layout.ec_frame;
    if (!walk_in_binary(walk, interruption->ip)) {
        interruption->outside_binary = 1;
        if (walk->build.layout.jit_pushes_early)
            bpf_probe_read_user(interruption->code, sizeof(interruption->code), (const void *)interruption->ip);
    }
    if (may_be_in_jit(walk))
        walk_place_jit_frame(ref, CURRENT_READ(registers, sp));
}

/* sample_thread, for a thread that may be anywhere, the collector included. */
static __always_inline void sample_interrupted_thread(walk_ref ref, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (RARELY(gc_flag(walk, layout->gc_running) || layout_has(layout->ractor_objspace)))
        walk_note_collecting(ref);
    sample_thread(ref);
    note_interruption(ref, walk);
}
