/* The few arm64 instructions that tell where YJIT's and ZJIT's code stands. */
#pragma once

#include "walk/jit/jit.h"

enum {
    ARM64_CFP = 19,
    ARM64_EC = 20,
    ARM64_LINK = 30,
    ARM64_LENGTH = 4,
    ARM64_ON_OVERFLOW = 6,
};

/* In bytes, from a signed count of instructions that is `width` bits wide and starts at the bit `first`. */
WALK_INLINE uint64_t arm64_distance(uint32_t word, uint32_t first, uint32_t width)
{
    return (uint64_t)((int64_t)((uint64_t)word << (64 - first - width)) >> (64 - width)) * ARM64_LENGTH;
}

WALK_INLINE bool arm64_is_jump(uint32_t word)
{
    return word >> 26 == 0x05;
}

WALK_INLINE bool arm64_is_call(uint32_t word)
{
    return word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000; /* bl, blr */
}

/* tst register, ~nil. Nil is one bit, so this is 63 ones, rotated to leave that bit out. */
WALK_INLINE bool arm64_is_truth_test(uint32_t word, uint32_t nil)
{
    return (word & 0xffc0fc1f) == 0xf240f81f && 1ULL << (63 - ((word >> 16) & 63)) == nil;
}

WALK_INLINE uint32_t arm64_decode(struct jit_cursor *cursor, const struct ruby_layout *layout)
{
    uint64_t start = cursor->address;
    uint64_t bytes = jit_bytes(cursor, start);
    uint32_t word = (uint32_t)bytes, next = (uint32_t)(bytes >> 32);
    cursor->address += ARM64_LENGTH;

    if ((word & 0xdf800000) == 0xd2800000) { /* movz, and movk, which adds to it */
        uint64_t part = (uint64_t)((word >> 5) & 0xffff) << (((word >> 21) & 3) * 16);
        cursor->constant = word & 1U << 29 ? cursor->constant | part : part;
        return (word & 31) == 0 && (next & 0xff80001f) != 0xf2800000 ? JIT_FIRST_ARGUMENT : JIT_PLAIN;
    }
    if ((word & 0xffffffe0) == (0xf8000000 | layout->frame_pc << 12 | ARM64_CFP << 5)) { /* stur */
        cursor->operand = cursor->constant;
        return JIT_PC_STORE;
    }
    if ((word & 0xfff00fe0) == 0xf81003a0) /* stur, below x29 */
        return JIT_STACK_STORE;
    if ((word & 0xffffffe0) == 0x58000040) { /* ldr of an object's address, a jump over that, and the address */
        cursor->address += ARM64_LENGTH + WORD;
        return JIT_PLAIN;
    }
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz, cbnz */
        uint64_t distance = arm64_distance(word, 5, 19);
        uint32_t condition = word >> 24 == 0x54 ? word & 0xf : 0;
        cursor->operand = start + distance;
        /* A far target takes a jump, and the opposite branch over that. */
        if (distance == WORD && arm64_is_jump(next)) {
            cursor->operand = cursor->address + arm64_distance(next, 0, 26);
            cursor->address += ARM64_LENGTH;
            condition ^= 1;
        }
        return condition == ARM64_ON_OVERFLOW ? JIT_OVERFLOW : JIT_BRANCH;
    }
    if (arm64_is_jump(word)) {
        cursor->operand = start + arm64_distance(word, 0, 26);
        return JIT_JUMP;
    }
    if ((word & 0xffbffc1f) == 0xd61f0000) /* br, ret */
        return JIT_RETURN;
    return arm64_is_call(word) ? JIT_CALL : arm64_is_truth_test(word, layout->nil) ? JIT_TRUTH_TEST : JIT_PLAIN;
}
