#include "binary/code/decoder.h"

#include <glib.h>
#include <string.h>

#ifdef __x86_64__

/* By the disassembler's name, one more than the register's number. Writing a narrower part of it changes it too. */
#define NAMES(whole, half, quarter, low) \
    [X86_REG_##whole] = (whole) + 1, [X86_REG_##half] = (whole) + 1, [X86_REG_##quarter] = (whole) + 1, \
    [X86_REG_##low] = (whole) + 1

enum {
    R15,
    R14,
    R13,
    R12,
    RBP,
    RBX,
    R11,
    R10,
    R9,
    R8,
    RAX,
    RCX,
    RDX,
    RSI,
    RDI,
    RSP
};

static const uint8_t NUMBERS[X86_REG_ENDING] = {
    NAMES(R15, R15D, R15W, R15B), NAMES(R14, R14D, R14W, R14B), NAMES(R13, R13D, R13W, R13B),
    NAMES(R12, R12D, R12W, R12B), NAMES(R11, R11D, R11W, R11B), NAMES(R10, R10D, R10W, R10B),
    NAMES(R9, R9D, R9W, R9B),     NAMES(R8, R8D, R8W, R8B),     NAMES(RAX, EAX, AX, AL),
    NAMES(RBX, EBX, BX, BL),      NAMES(RCX, ECX, CX, CL),      NAMES(RDX, EDX, DX, DL),
    NAMES(RBP, EBP, BP, BPL),     NAMES(RSI, ESI, SI, SIL),     NAMES(RDI, EDI, DI, DIL),
    NAMES(RSP, ESP, SP, SPL),     [X86_REG_AH] = RAX + 1,       [X86_REG_BH] = RBX + 1,
    [X86_REG_CH] = RCX + 1,       [X86_REG_DH] = RDX + 1,
};

cs_err decoder_open(csh *handle)
{
    return cs_open(CS_ARCH_X86, CS_MODE_64, handle);
}

uint8_t decoder_register(unsigned int capstone_register)
{
    if (capstone_register == X86_REG_INVALID)
        return REGISTER_NONE;
    return capstone_register < X86_REG_ENDING && NUMBERS[capstone_register] ? NUMBERS[capstone_register] - 1
                                                                            : REGISTER_OTHER;
}

static uint8_t whole_register(const cs_x86_op *operand)
{
    return operand->type == X86_OP_REG && operand->size == sizeof(uint64_t) ? decoder_register(operand->reg)
                                                                            : REGISTER_OTHER;
}

static void take_memory(const cs_insn *decoded, const cs_x86_op *operand, struct instruction *instruction)
{
    instruction->base = operand->mem.segment == X86_REG_INVALID ? decoder_register(operand->mem.base) : REGISTER_OTHER;
    instruction->index = decoder_register(operand->mem.index);
    instruction->scale = (uint8_t)operand->mem.scale;
    instruction->offset = operand->mem.disp;
    instruction->width = operand->size;
    if (operand->mem.base == X86_REG_RIP) {
        instruction->base = REGISTER_BIAS;
        instruction->offset = (int64_t)(decoded->address + decoded->size + (uint64_t)operand->mem.disp);
    }
}

static void translate_transfer(const cs_insn *decoded, enum effect effect, struct instruction *instruction)
{
    const cs_x86_op *target = &decoded->detail->x86.operands[0];
    instruction->effect = (uint8_t)effect;
    instruction->unless_zero = decoded->id == X86_INS_JNE;
    if (decoded->id == X86_INS_JA || decoded->id == X86_INS_JAE)
        instruction->order = ORDER_ABOVE;
    if (decoded->id == X86_INS_JB || decoded->id == X86_INS_JBE)
        instruction->order = ORDER_BELOW;
    if (target->type == X86_OP_IMM) {
        instruction->base = REGISTER_BIAS;
        instruction->offset = target->imm;
    } else if (target->type == X86_OP_MEM) {
        instruction->indirect = true;
        take_memory(decoded, target, instruction);
    } else {
        instruction->base = whole_register(target);
    }
}

static void translate_move(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *to = &decoded->detail->x86.operands[0];
    const cs_x86_op *from = &decoded->detail->x86.operands[1];

    if (to->type == X86_OP_MEM) {
        instruction->effect = EFFECT_STORE;
        instruction->value = from->type == X86_OP_IMM && from->imm == 0 ? REGISTER_ZERO : whole_register(from);
        take_memory(decoded, to, instruction);
    } else if (from->type == X86_OP_MEM) {
        instruction->effect = decoded->id == X86_INS_LEA ? EFFECT_ADDRESS : EFFECT_LOAD;
        instruction->value = whole_register(to);
        take_memory(decoded, from, instruction);
    } else if (decoded->id == X86_INS_MOV && from->type == X86_OP_REG) {
        instruction->effect = EFFECT_ADDRESS;
        instruction->value = whole_register(to);
        instruction->base = whole_register(from);
    }
}

static void translate_addition(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    if (operands[1].type != X86_OP_IMM)
        return;
    instruction->effect = EFFECT_ADDRESS;
    instruction->value = instruction->base = whole_register(&operands[0]);
    instruction->offset = decoded->id == X86_INS_ADD ? operands[1].imm : (int64_t)(0 - (uint64_t)operands[1].imm);
}

static bool updates_memory(const cs_insn *decoded)
{
    return decoded->detail->x86.operands[0].type == X86_OP_MEM &&
           (decoded->id == X86_INS_ADD || decoded->id == X86_INS_INC || decoded->id == X86_INS_OR ||
            decoded->id == X86_INS_AND);
}

static void translate_update(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    instruction->effect = EFFECT_UPDATE;
    instruction->adds_one = decoded->id == X86_INS_ADD && operands[1].type == X86_OP_IMM && operands[1].imm == 1;
    take_memory(decoded, &operands[0], instruction);
}

static void note_changed_bits(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    if ((decoded->id != X86_INS_OR && decoded->id != X86_INS_AND) || operands[1].type != X86_OP_IMM)
        return;
    instruction->sets_bits = decoded->id == X86_INS_OR;
    uint32_t changed = instruction->sets_bits ? (uint32_t)operands[1].imm : ~(uint32_t)operands[1].imm;
    instruction->changed_bits = changed & (uint32_t)((1ULL << 8 * MIN(operands[0].size, sizeof(changed))) - 1);
}

static bool clears_register(const cs_insn *decoded)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    if (operands[0].type != X86_OP_REG || operands[0].size < sizeof(uint32_t))
        return false;
    return (decoded->id == X86_INS_XOR && operands[1].type == X86_OP_REG && operands[1].reg == operands[0].reg) ||
           (decoded->id == X86_INS_MOV && operands[1].type == X86_OP_IMM && operands[1].imm == 0);
}

static void translate_clearing(const cs_insn *decoded, struct instruction *instruction)
{
    instruction->effect = EFFECT_ADDRESS;
    instruction->value = decoder_register(decoded->detail->x86.operands[0].reg);
    instruction->base = REGISTER_ZERO;
}

static void translate_test(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    if (whole_register(&operands[0]) == whole_register(&operands[1]))
        instruction->tested = whole_register(&operands[0]);
    instruction->clobbers = 0; /* the disassembler counts some of its forms as writing */
}

static void note_operation(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operands = decoded->detail->x86.operands;
    bool has_constant = decoded->detail->x86.op_count == 2 && operands[1].type == X86_OP_IMM;
    if (decoded->id == X86_INS_CMP || (decoded->id == X86_INS_SHR && has_constant)) {
        instruction->operation = decoded->id == X86_INS_CMP ? OPERATION_COMPARE : OPERATION_SHIFT_RIGHT;
        instruction->base = has_constant ? whole_register(&operands[0]) : REGISTER_OTHER;
        instruction->offset = has_constant ? operands[1].imm : 0;
    } else if (g_str_has_prefix(decoded->mnemonic, "cmov")) {
        instruction->operation = OPERATION_CHOOSE;
        instruction->base = whole_register(&operands[1]);
    }
}

/* As arch/x86/kernel/uprobes.c has it. Padding is where the prefixes that it refuses are mostly found. */
static enum probing probing_of(const cs_insn *decoded, const struct instruction *instruction)
{
    const cs_x86 *detail = &decoded->detail->x86;
    bool direct = instruction->effect >= EFFECT_CALL && instruction->base == REGISTER_BIAS && !instruction->indirect;
    bool overrides_segment = detail->prefix[1] && detail->prefix[1] != X86_PREFIX_FS;
    if (decoded->bytes[0] == X86_PREFIX_LOCK || overrides_segment || decoded->id == X86_INS_UD2 ||
        (direct && decoded->bytes[0] == X86_PREFIX_OPSIZE))
        return PROBING_REFUSED;
    return direct || (decoded->id == X86_INS_PUSH && detail->operands[0].type == X86_OP_REG) ? PROBING_EMULATES
                                                                                             : PROBING_STEPS;
}

static bool in_group(const cs_insn *decoded, uint8_t group)
{
    return memchr(decoded->detail->groups, group, decoded->detail->groups_count) != NULL;
}

void decoder_translate(const cs_insn *decoded, struct instruction *instruction)
{
    const char *name = decoded->mnemonic[0] == 'v' ? decoded->mnemonic + 1 : decoded->mnemonic;

    if (in_group(decoded, X86_GRP_RET) || decoded->id == X86_INS_UD2)
        instruction->effect = EFFECT_RETURN;
    else if (decoded->id == X86_INS_CALL)
        translate_transfer(decoded, EFFECT_CALL, instruction);
    else if (decoded->id == X86_INS_JMP)
        translate_transfer(decoded, EFFECT_JUMP, instruction);
    else if (in_group(decoded, X86_GRP_JUMP))
        translate_transfer(decoded, EFFECT_BRANCH, instruction);
    else if (updates_memory(decoded))
        translate_update(decoded, instruction);
    else if (clears_register(decoded))
        translate_clearing(decoded, instruction);
    else if (decoded->id == X86_INS_TEST)
        translate_test(decoded, instruction);
    else if (decoded->id == X86_INS_ADD || decoded->id == X86_INS_SUB)
        translate_addition(decoded, instruction);
    else if (decoded->detail->x86.op_count == 2 &&
             (decoded->id == X86_INS_LEA || strncmp(name, "mov", strlen("mov")) == 0))
        translate_move(decoded, instruction);
    if (decoded->id == X86_INS_CALL || decoded->id == X86_INS_RET)
        instruction->value = RAX;
    instruction->adds_one |= decoded->id == X86_INS_INC;
    note_changed_bits(decoded, instruction);
    note_operation(decoded, instruction);
    instruction->probing = (uint8_t)probing_of(decoded, instruction);
}

#endif
