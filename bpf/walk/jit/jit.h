/* Reading a JIT's machine code, one instruction at a time. */
#pragma once

#include "walk/reading.h"

/* Those from JIT_PC_STORE to JIT_JUMP set the cursor's operand. */
enum jit_instruction {
    JIT_END, /* nothing more can be read, or the cursor has reached its limit */
    JIT_PLAIN,
    JIT_TRUTH_TEST,
    JIT_FIRST_ARGUMENT, /* loads the cursor's constant into the register of a C function's first argument */
    JIT_STACK_STORE,    /* of a register, below the frame pointer */
    JIT_CALL,
    JIT_PC_STORE,
    JIT_OVERFLOW,  /* a branch on overflow */
    JIT_CONDITION, /* a branch after a truth test: one of the Ruby program's own */
    JIT_BRANCH,    /* any other */
    JIT_JUMP,
    JIT_RETURN, /* or a jump to an address that is not in the code */
};

/* The eight bytes at `address`, which is in the cursor's copy. */
WALK_INLINE uint64_t jit_bytes(const struct jit_cursor *cursor, uint64_t address)
{
    uint64_t offset = address - cursor->copy_start;
    uint32_t shift = (uint32_t)(offset % WORD) * 8;
    return word_in(cursor->copy, offset, WALK_JIT_CODE_BYTES) >> shift |
           word_in(cursor->copy, offset + WORD, WALK_JIT_CODE_BYTES) << (63 - shift) << 1;
}

/* Moves the cursor past the next instruction that is a call or of a later kind, and gives that kind. A long
 * run without one gives JIT_END. */
int walk_jit_advance(walk_ref ref);

/* The pc that JIT code at `address` stands for, in the top frame's iseq; else one of enum jit_answer. */
uint64_t walk_jit_pc(walk_ref ref, uint64_t address);

enum jit_answer {
    JIT_NO_LINE = PC_UNKNOWN, /* it is this iseq's code, but no line can be given */
    JIT_ELSEWHERE,            /* it is another iseq's code */
    JIT_NO_MARKS,             /* it may be no JIT's code at all */
};
