#include "binary/code/decoder.h"

#include <string.h>

#ifdef __aarch64__

enum {
    FRAME_POINTER = 29,
    LINK_REGISTER = 30,
    RESULT = 0,

    CONTROL_MASK = 0x1c000000,
    CONTROL = 0x14000000, /* branches, exceptions and system instructions */
    EXCLUSIVE_MASK = 0x3f800000,
    EXCLUSIVE = 0x08000000,
};

/* What each instruction does, by the disassembler's name for it. The others have no effect. */
static const struct form {
    uint8_t effect;
    uint8_t registers; /* that go to or come from memory */
    uint8_t width;     /* in bytes, if it is less than the register's */
} FORMS[ARM64_INS_ENDING] = {
    [ARM64_INS_RET] = {EFFECT_RETURN, 0, 0},   [ARM64_INS_BRK] = {EFFECT_RETURN, 0, 0},
    [ARM64_INS_BL] = {EFFECT_CALL, 0, 0},      [ARM64_INS_BLR] = {EFFECT_CALL, 0, 0},
    [ARM64_INS_B] = {EFFECT_JUMP, 0, 0},       [ARM64_INS_BR] = {EFFECT_JUMP, 0, 0},
    [ARM64_INS_CBZ] = {EFFECT_BRANCH, 0, 0},   [ARM64_INS_CBNZ] = {EFFECT_BRANCH, 0, 0},
    [ARM64_INS_TBZ] = {EFFECT_BRANCH, 0, 0},   [ARM64_INS_TBNZ] = {EFFECT_BRANCH, 0, 0},
    [ARM64_INS_LDR] = {EFFECT_LOAD, 1, 0},     [ARM64_INS_LDUR] = {EFFECT_LOAD, 1, 0},
    [ARM64_INS_LDP] = {EFFECT_LOAD, 2, 0},     [ARM64_INS_STP] = {EFFECT_STORE, 2, 0},
    [ARM64_INS_STR] = {EFFECT_STORE, 1, 0},    [ARM64_INS_STUR] = {EFFECT_STORE, 1, 0},
    [ARM64_INS_STRB] = {EFFECT_STORE, 1, 1},   [ARM64_INS_STRH] = {EFFECT_STORE, 1, 2},
    [ARM64_INS_ADRP] = {EFFECT_ADDRESS, 0, 0}, [ARM64_INS_ADR] = {EFFECT_ADDRESS, 0, 0},
    [ARM64_INS_ADD] = {EFFECT_ADDRESS, 0, 0},  [ARM64_INS_SUB] = {EFFECT_ADDRESS, 0, 0},
    [ARM64_INS_MOV] = {EFFECT_ADDRESS, 0, 0},
};

cs_err decoder_open(csh *handle)
{
    return cs_open(CS_ARCH_ARM64, CS_MODE_ARM, handle);
}

uint8_t decoder_register(unsigned int capstone_register)
{
    if (capstone_register >= ARM64_REG_X0 && capstone_register <= ARM64_REG_X28)
        return (uint8_t)(capstone_register - ARM64_REG_X0);
    if (capstone_register >= ARM64_REG_W0 && capstone_register <= ARM64_REG_W30)
        return (uint8_t)(capstone_register - ARM64_REG_W0);
    switch (capstone_register) {
    case ARM64_REG_X29:
        return FRAME_POINTER;
    case ARM64_REG_X30:
        return LINK_REGISTER;
    case ARM64_REG_SP:
        return REGISTER_STACK;
    case ARM64_REG_INVALID:
        return REGISTER_NONE;
    default:
        return REGISTER_OTHER;
    }
}

static uint8_t width_of(const cs_arm64_op *operand)
{
    if (operand->reg >= ARM64_REG_Q0 && operand->reg <= ARM64_REG_Q31)
        return 16;
    return (operand->reg >= ARM64_REG_W0 && operand->reg <= ARM64_REG_W30) || operand->reg == ARM64_REG_WZR ? 4 : 8;
}

static uint8_t whole_register(const cs_arm64_op *operand)
{
    return operand->type == ARM64_OP_REG && width_of(operand) == 8 ? decoder_register(operand->reg) : REGISTER_OTHER;
}

static uint8_t moved_value(const cs_arm64_op *operand)
{
    return operand->reg == ARM64_REG_XZR || operand->reg == ARM64_REG_WZR ? REGISTER_ZERO : whole_register(operand);
}

static void translate_transfer(const cs_insn *decoded, const struct form *form, struct instruction *instruction)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *target = &detail->operands[detail->op_count - 1];
    bool conditional = detail->cc != ARM64_CC_INVALID && detail->cc != ARM64_CC_AL;
    instruction->effect = form->effect == EFFECT_JUMP && conditional ? EFFECT_BRANCH : form->effect;
    instruction->unless_zero = decoded->id == ARM64_INS_CBNZ || detail->cc == ARM64_CC_NE;
    instruction->clobbers = 0; /* the disassembler counts the register that cbz tests as written */
    if (decoded->id == ARM64_INS_CBZ || decoded->id == ARM64_INS_CBNZ)
        instruction->tested = whole_register(&detail->operands[0]);
    if (form->effect == EFFECT_CALL)
        instruction->value = RESULT;
    if (target->type == ARM64_OP_IMM) {
        instruction->base = REGISTER_BIAS;
        instruction->offset = target->imm;
    } else {
        instruction->base = whole_register(target);
    }
}

static void translate_access(const cs_insn *decoded, const struct form *form, struct instruction *instruction)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *memory = &detail->operands[form->registers];
    if (detail->op_count <= form->registers || memory->type != ARM64_OP_MEM)
        return;
    instruction->effect = form->effect;
    instruction->value = moved_value(&detail->operands[0]);
    if (form->registers == 2 && width_of(&detail->operands[1]) == sizeof(uint64_t))
        instruction->second_value = moved_value(&detail->operands[1]);
    instruction->width = form->width ? form->width : (uint8_t)(form->registers * width_of(&detail->operands[0]));
    instruction->base = decoder_register(memory->mem.base);
    instruction->index = decoder_register(memory->mem.index);
    instruction->scale = (uint8_t)(1U << memory->shift.value);
    instruction->offset = memory->mem.disp;
    if (form->effect == EFFECT_STORE)
        instruction->clobbers = detail->writeback && instruction->base < REGISTER_COUNT ? 1U << instruction->base : 0;
}

static void translate_comparison(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_arm64_op *operands = decoded->detail->arm64.operands;
    if (operands[1].type == ARM64_OP_IMM && operands[1].imm == 0)
        instruction->tested = whole_register(&operands[0]);
    instruction->tests_more = decoded->id == ARM64_INS_CCMP;
    instruction->clobbers = 0; /* these are reported as writing their first operand */
}

/* As arch/arm64/kernel/probes/decode-insn.c has it, but that the kernel does step a few system instructions. */
static enum probing probing_of(const cs_insn *decoded, const struct instruction *instruction)
{
    uint32_t bits;
    memcpy(&bits, decoded->bytes, sizeof(bits));
    if ((instruction->effect >= EFFECT_CALL && decoded->id != ARM64_INS_BRK) || decoded->id == ARM64_INS_ADRP ||
        decoded->id == ARM64_INS_ADR)
        return PROBING_EMULATES;
    return (bits & CONTROL_MASK) == CONTROL || (bits & EXCLUSIVE_MASK) == EXCLUSIVE ? PROBING_REFUSED : PROBING_STEPS;
}

static void translate_arithmetic(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *last = &detail->operands[detail->op_count - 1];

    instruction->effect = EFFECT_ADDRESS;
    instruction->value = whole_register(&detail->operands[0]);
    if (decoded->id == ARM64_INS_ADRP || decoded->id == ARM64_INS_ADR) {
        instruction->base = REGISTER_BIAS;
        instruction->offset = last->imm;
    } else if (decoded->id == ARM64_INS_MOV) {
        instruction->base = whole_register(last);
    } else if (last->type == ARM64_OP_IMM) {
        int64_t amount = last->imm * ((int64_t)1 << last->shift.value);
        instruction->base = whole_register(&detail->operands[1]);
        instruction->offset = decoded->id == ARM64_INS_ADD ? amount : -amount;
    }
}

void decoder_translate(const cs_insn *decoded, struct instruction *instruction)
{
    const struct form *form = &FORMS[decoded->id < ARM64_INS_ENDING ? decoded->id : ARM64_INS_INVALID];
    if (form->effect == EFFECT_RETURN) {
        instruction->effect = EFFECT_RETURN;
        instruction->value = RESULT;
    } else if (form->effect >= EFFECT_CALL) {
        translate_transfer(decoded, form, instruction);
    } else if (form->registers > 0) {
        translate_access(decoded, form, instruction);
    } else if (form->effect == EFFECT_ADDRESS) {
        translate_arithmetic(decoded, instruction);
    } else if (decoded->id == ARM64_INS_CMP || decoded->id == ARM64_INS_CCMP) {
        translate_comparison(decoded, instruction);
    } else if (decoded->id == ARM64_INS_CMN || decoded->id == ARM64_INS_TST) {
        instruction->clobbers = 0; /* these aliases are reported as writing their first operand */
    }
    instruction->probing = (uint8_t)probing_of(decoded, instruction);
}

#endif
