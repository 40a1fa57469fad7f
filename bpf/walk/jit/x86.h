/* x86-64, as far as YJIT and ZJIT emit it: the length of every instruction, and the meaning of a few. */
#pragma once

#include "walk/jit/jit.h"

enum {
    X86_CFP = 2, /* r13 and r12, in struct interruption's registers */
    X86_EC = 3,
    X86_TWO_BYTES = 0x100, /* added to an opcode that follows 0x0f */
    X86_REX_B = 1,
    X86_REX_W = 8,
};

/* The bytes of a ModRM operand, whose first two are in `bytes`. */
WALK_INLINE uint32_t x86_operand_length(uint64_t bytes)
{
    uint32_t mode = (bytes >> 6) & 3;
    if (mode == 3)
        return 1;
    uint32_t indexed = (bytes & 7) == 4;
    uint32_t base = (bytes >> (8 * indexed)) & 7;
    return 1 + indexed + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

WALK_INLINE bool x86_has_operand(uint32_t opcode)
{
    if (opcode < 0x40)
        return (opcode & 7) < 4;
    return opcode >= 0xfe || (opcode & 0xf0) == 0x80 || (opcode & 0xfc) == 0xd0 || (opcode & 0xf8) == 0xc0 ||
           (opcode & 0xfe) == 0xf6 || (opcode & 0xf0) == 0x60;
}

/* `variant` is the middle field of the ModRM byte, and `wide` is the size of a full immediate. */
WALK_INLINE uint32_t x86_immediate_length(uint32_t opcode, uint32_t variant, uint32_t wide)
{
    if (opcode < 0x40)
        return (opcode & 7) == 4 ? 1 : (opcode & 7) == 5 ? wide : 0;
    if ((opcode & 0xffe) == 0xf6)
        return variant ? 0 : opcode & 1 ? wide : 1;
    if (opcode == 0x69 || opcode == 0x81 || opcode == 0xa9 || opcode == 0xc7)
        return wide;
    return opcode == 0x6b || opcode == 0x80 || opcode == 0x83 || opcode == 0xa8 || (opcode & 0xffe) == 0xc0 ||
           opcode == 0xc6 || (opcode & 0xff8) == 0xb0;
}

WALK_INLINE uint64_t x86_signed32(uint64_t bytes)
{
    return (uint64_t)(int64_t)(int32_t)bytes;
}

WALK_INLINE uint32_t x86_transfer(struct jit_cursor *cursor, uint32_t kind, uint32_t length, uint64_t distance)
{
    cursor->address += length;
    cursor->operand = cursor->address + distance;
    return kind;
}

/* An instruction with a ModRM byte, at which the cursor stands. */
WALK_INLINE uint32_t x86_decode_operand(struct jit_cursor *cursor, uint32_t opcode, uint32_t rex, uint32_t wide,
                                        const struct ruby_layout *layout)
{
    uint64_t bytes = jit_bytes(cursor, cursor->address);
    uint32_t variant = (bytes >> 3) & 7;
    cursor->address += x86_operand_length(bytes);
    uint64_t immediate = x86_signed32(jit_bytes(cursor, cursor->address));
    cursor->address += x86_immediate_length(opcode, variant, wide);

    if (opcode == 0xff) /* call or jump through a register or memory */
        return variant == 2 ? JIT_CALL : variant == 4 ? JIT_RETURN : JIT_PLAIN;
    if (opcode == 0xf7 && variant == 0 && immediate == ~(uint64_t)layout->nil)
        return JIT_TRUTH_TEST;
    if (opcode == 0x89 && !(rex & X86_REX_B) && (bytes & 0x80c7) == 0x8045) /* mov [rbp - n], register */
        return JIT_STACK_STORE;
    /* mov [r13 + pc], from the register that was just loaded or from an immediate */
    if ((opcode != 0x89 && opcode != 0xc7) || !(rex & X86_REX_B) || (bytes & 0xffc7) != (0x45 | layout->frame_pc << 8))
        return JIT_PLAIN;
    cursor->operand = opcode == 0xc7 ? immediate : cursor->constant;
    return JIT_PC_STORE;
}

WALK_INLINE uint32_t x86_decode(struct jit_cursor *cursor, const struct ruby_layout *layout)
{
    uint64_t bytes = jit_bytes(cursor, cursor->address);
    uint32_t wide = (uint8_t)bytes == 0x66 ? 2 : 4;
    uint32_t prefixes = wide == 2 || (uint8_t)bytes == 0xf0;
    uint32_t rex = (uint8_t)(bytes >> (8 * prefixes));
    rex = (rex & 0xf0) == 0x40 ? rex : 0;
    prefixes += rex != 0;
    bytes >>= 8 * prefixes;
    uint32_t opcode = (uint8_t)bytes == 0x0f ? X86_TWO_BYTES | (uint8_t)(bytes >> 8) : (uint8_t)bytes;
    cursor->address += prefixes + 1 + opcode / X86_TWO_BYTES;
    bytes = jit_bytes(cursor, cursor->address);

    if ((opcode & 0xff0) == (X86_TWO_BYTES | 0x80))
        return x86_transfer(cursor, opcode & 0xf ? JIT_BRANCH : JIT_OVERFLOW, 4, x86_signed32(bytes));
    if (opcode == 0xe8 || opcode == 0xe9)
        return x86_transfer(cursor, opcode == 0xe8 ? JIT_CALL : JIT_JUMP, 4, x86_signed32(bytes));
    if (opcode == 0xc3)
        return JIT_RETURN;
    if ((opcode & 0xff8) == 0xb8) { /* mov register, immediate */
        cursor->constant = rex & X86_REX_W ? bytes : (uint32_t)bytes;
        cursor->address += rex & X86_REX_W ? 8 : wide;
        return opcode == 0xbf && !(rex & X86_REX_B) ? JIT_FIRST_ARGUMENT : JIT_PLAIN;
    }
    if (x86_has_operand(opcode))
        return x86_decode_operand(cursor, opcode, rex, wide, layout);
    cursor->address += x86_immediate_length(opcode, 0, wide);
    return JIT_PLAIN;
}

/* Whether the eight bytes before `address` end with `call rax`, or with a direct call into Ruby. */
WALK_INLINE bool x86_follows_call(const struct walk *walk, uint64_t address, uint64_t before)
{
    return before >> 48 == 0xd0ff ||
           ((uint8_t)(before >> 24) == 0xe8 && walk_in_binary(walk, address + x86_signed32(before >> 32)));
}
