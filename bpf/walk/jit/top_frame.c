/* The line of a frame that is running in a JIT's code.
 *
 * YJIT and ZJIT store the pc only before a call that needs it, so the top frame's may be that of an earlier line or of
 * an earlier frame. Its true place is the interrupted address or, in a C function that the JIT's code called, the
 * return address. marks.c finds the pc for such an address. */
#include "walk/jit/arm64.h"
#include "walk/jit/use.h"
#include "walk/jit/x86.h"

enum {
    CFP_REGISTER = WALK_ON_ARM64 ? ARM64_CFP : X86_CFP,
    EC_REGISTER = WALK_ON_ARM64 ? ARM64_EC : X86_EC,
    LINK_REGISTER = WALK_ON_ARM64 ? ARM64_LINK : 0,
    STACK_ALIGNMENT = 16, /* a return address is in the upper half of such a unit */
};

#define REACH_BYTES (1ULL << 32)

/* The JITs put their code within a direct call's reach of Ruby's. */
WALK_LOCAL_STEP int walk_jit_is_return_address(walk_ref ref, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    if (word < NULL_PAGE_END || walk_in_binary(walk, word) ||
        word - (walk->bias + walk->build.globals.constant_start) + REACH_BYTES >= 2 * REACH_BYTES)
        return 0;
    uint64_t before = peek(walk, word - WORD);
    return WALK_ON_ARM64 ? arm64_is_call((uint32_t)(before >> 32)) : x86_follows_call(walk, word, before);
}

/* The functions that are called without a stored pc are leaves with small frames. The interpreter's frames are larger
 * than the part of the stack that is searched, so a JIT's frame below those is not seen. */
WALK_INLINE uint64_t caller_pc(walk_ref ref, struct walk *walk, uint64_t sp)
{
    if (!read_into(walk, sp | WORD, walk->jit.stack, WALK_JIT_STACK_BYTES))
        return JIT_NO_MARKS;
    /* On arm64 a leaf function keeps its return address in a register, which is tried first. */
    for (uint32_t place = !WALK_ON_ARM64; place <= WALK_JIT_STACK_BYTES / STACK_ALIGNMENT; place++) {
        uint64_t word = place ? word_in(walk->jit.stack, (uint64_t)(place - 1) * STACK_ALIGNMENT, WALK_JIT_STACK_BYTES)
                              : walk->sample.interruption.registers[LINK_REGISTER];
        uint64_t pc = walk_jit_is_return_address(ref, word) ? walk_jit_pc(ref, word) : JIT_NO_MARKS;
        if (pc != JIT_NO_MARKS && pc != JIT_ELSEWHERE)
            return pc;
    }
    return JIT_NO_MARKS;
}

WALK_STEP int walk_place_jit_frame(walk_ref ref, uint64_t sp)
{
    struct walk *walk = step_walk(ref);
    const struct interruption *at = &walk->sample.interruption;
    struct jit_use *use = use_of_process(walk);

    /* While a frame is pushed or popped, the register and the VM differ by that frame. */
    uint64_t frame_size = walk->build.layout.frame_size;
    bool in_jit = at->outside_binary && at->registers[EC_REGISTER] == walk->thread.ec &&
                  at->registers[CFP_REGISTER] - walk->stack.top_frame + frame_size <= 2 * frame_size;
    uint64_t pc = in_jit ? walk_jit_pc(ref, at->ip) : JIT_NO_MARKS;
    if (pc == JIT_NO_MARKS && walk->jit.searches_stack)
        pc = caller_pc(ref, walk, sp);
    if (pc == JIT_NO_MARKS && !(in_jit && use->samples == USES_JIT))
        return 0;

    use->samples = USES_JIT;
    /* A callee's last instructions run with its caller on top, whose pc was stored for the call. */
    return pc != JIT_ELSEWHERE && walk_move_top_frame(ref, pc == JIT_NO_MARKS ? PC_UNKNOWN : pc);
}
