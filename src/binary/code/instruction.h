/* An instruction, reduced to the few effects that the profiler reasons about, and the same on x86-64 and arm64. */
#pragma once

#include "shared/records.h"
#include "shared/traps.h"

#include <stdbool.h>

/* Registers are numbered as in a sample, with the stack pointer after them. */
enum {
    REGISTER_STACK = GENERAL_REGISTERS,
    REGISTER_COUNT,
    REGISTER_NONE = REGISTER_COUNT,
    REGISTER_BIAS,  /* as a base: the offset is an address in the file */
    REGISTER_OTHER, /* one that is not followed */
    REGISTER_ZERO,  /* as a value that is stored, or the base of an address: the constant */
};

enum effect {
    EFFECT_NONE,    /* but for the registers that it clobbers */
    EFFECT_ADDRESS, /* value = the operand's address, which covers moves and additions */
    EFFECT_LOAD,    /* value = the memory at the operand */
    EFFECT_STORE,   /* the memory at the operand = value */
    EFFECT_UPDATE,  /* the memory at the operand is changed in place */
    EFFECT_CALL,    /* these three go to the operand's address, or if `indirect` to the one stored there */
    EFFECT_JUMP,
    EFFECT_BRANCH,
    EFFECT_RETURN,
};

/* Of an instruction without an effect. These and the orders are on x86-64 only. */
enum operation {
    OPERATION_OTHER,
    OPERATION_COMPARE,     /* the register `base`, or REGISTER_OTHER, with the constant `offset` */
    OPERATION_SHIFT_RIGHT, /* the register that it clobbers, by `offset` bits */
    OPERATION_CHOOSE,      /* the register that it clobbers may get the value of `base` */
};

/* When a branch is taken, by the unsigned comparison before it; the equal case goes either way. */
enum order {
    ORDER_NONE,
    ORDER_ABOVE,
    ORDER_BELOW,
};

/* What the kernel does with an instruction that a uprobe has displaced. */
enum probing {
    PROBING_STEPS, /* which in a virtual machine costs ten times as much as emulating it */
    PROBING_EMULATES,
    PROBING_REFUSED,
};

struct instruction {
    int64_t offset; /* the operand is base + index * scale + offset */
    uint32_t clobbers;
    uint32_t changed_bits; /* by an `and` or an `or` with a constant; on x86-64 only */
    uint8_t effect;
    uint8_t length;
    uint8_t value;        /* for a call or a return, where the result is */
    uint8_t second_value; /* of a pair that is loaded or stored: the one in the upper half */
    uint8_t base;
    uint8_t index;
    uint8_t scale;
    uint8_t width;  /* of a load or a store, in bytes */
    uint8_t tested; /* the register that it compares with zero */
    uint8_t probing;
    uint8_t operation;
    uint8_t order;
    bool tests_more; /* arm64's ccmp: the branch after it depends on an earlier test too */
    bool sets_bits;
    bool adds_one;
    bool indirect;
    bool unless_zero; /* a branch that is taken when what it tests is not zero */
};

/* The values of the registers, as far as they are known. */
struct machine {
    uint64_t bias;
    uint64_t values[REGISTER_COUNT];
    uint32_t known;
};

/* Whether it has this effect on a struct's byte at an offset: one that neither the stack nor the file holds. */
bool instruction_accesses(const struct instruction *instruction, enum effect effect, uint32_t offset);

/* The register that a load or a store moves the word at an offset to or from, or REGISTER_NONE. */
uint8_t instruction_word_at(const struct instruction *instruction, uint32_t offset);

/* Which registers, as a mask, hold a value after the instruction, given those that held it before. */
uint32_t instruction_carries(const struct instruction *instruction, uint32_t holders);

static inline uint8_t instruction_trap(const struct instruction *instruction)
{
    return instruction->probing == PROBING_EMULATES ? TRAP_EMULATED : TRAP_STEPPED;
}

static inline uint32_t register_mask(uint8_t number)
{
    return number < GENERAL_REGISTERS ? 1U << number : 0;
}

bool machine_operand(const struct machine *machine, const struct instruction *instruction, uint64_t *address);
void machine_set(struct machine *machine, uint8_t number, uint64_t value);

/* Applies the instruction to the registers. What it loads becomes unknown. */
void machine_step(struct machine *machine, const struct instruction *instruction);
