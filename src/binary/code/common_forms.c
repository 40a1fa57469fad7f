#include "binary/code/common_forms.h"

#include <string.h>

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    ENCODED_RAX = 0,
    ENCODED_RSP = 4,
    ENCODED_RBP = 5,
    GROUP_ADD = 0, /* the operations of opcodes 0x00 to 0x3f, and of 0x80 to 0x83 */
    GROUP_SUB = 5,
    GROUP_CMP = 7,
    PREFIX_FS = 0x64,
    LONGEST_FORM = 15,
};

/* From a register's encoding to its number in a sample. */
static const uint8_t NUMBERS[] = {10, 11, 12, 5, 15, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0};

struct reader {
    uint8_t bytes[LONGEST_FORM + 1]; /* with zeros beyond those that were given */
    uint8_t at;
    uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    uint8_t rex;
    uint8_t width; /* of the operands */
    uint8_t reg;   /* the ModRM byte's middle field, with its REX bit */
    uint8_t rm;    /* and its last, unless it is `in_memory` */
    bool in_memory;
    struct instruction *instruction;
};

static int64_t take_signed(struct reader *reader, uint32_t size)
{
    uint64_t value = 0;
    for (uint32_t index = 0; index < size; index++)
        value |= (uint64_t)reader->bytes[reader->at++] << 8 * index;
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

static int64_t take_immediate(struct reader *reader)
{
    return take_signed(reader, reader->width < 4 ? reader->width : 4);
}

static uint8_t extended(const struct reader *reader, uint32_t field, uint8_t rex_bit)
{
    return (uint8_t)((field & 7) | (reader->rex & rex_bit ? 8 : 0));
}

static void take_operands(struct reader *reader)
{
    struct instruction *instruction = reader->instruction;
    uint8_t modrm = reader->bytes[reader->at++];
    uint8_t mode = modrm >> 6;
    reader->reg = extended(reader, modrm >> 3, REX_R);
    reader->rm = extended(reader, modrm, REX_B);
    reader->in_memory = mode != 3;
    if (!reader->in_memory)
        return;
    bool has_sib = (modrm & 7) == ENCODED_RSP;
    uint8_t sib = has_sib ? reader->bytes[reader->at++] : modrm;
    uint8_t index = extended(reader, sib >> 3, REX_X);
    bool has_base = mode != 0 || (sib & 7) != ENCODED_RBP;
    instruction->base = has_base ? NUMBERS[extended(reader, sib, REX_B)] : has_sib ? REGISTER_NONE : REGISTER_BIAS;
    instruction->index = has_sib && index != ENCODED_RSP ? NUMBERS[index] : REGISTER_NONE;
    instruction->scale = (uint8_t)(1U << (sib >> 6));
    instruction->offset = take_signed(reader, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
    instruction->width = reader->width;
}

/* Without a REX prefix, the byte registers 4 to 7 are ah, ch, dh and bh. */
static bool clobber(struct reader *reader, uint8_t encoded)
{
    uint8_t number = NUMBERS[reader->width == 1 && !reader->rex ? encoded & 3 : encoded];
    reader->instruction->clobbers |= 1U << number;
    reader->instruction->value = reader->width == 8 ? number : REGISTER_OTHER;
    return true;
}

static bool clobber_rm(struct reader *reader)
{
    return reader->in_memory || clobber(reader, reader->rm);
}

static bool compute(struct reader *reader, uint8_t to, uint8_t from, int64_t offset)
{
    reader->instruction->effect = EFFECT_ADDRESS;
    reader->instruction->base = NUMBERS[from];
    reader->instruction->offset = offset;
    return clobber(reader, to);
}

static bool transfer(struct reader *reader, enum effect effect, uint32_t distance_bytes)
{
    reader->instruction->effect = (uint8_t)effect;
    reader->instruction->base = distance_bytes ? REGISTER_BIAS : REGISTER_OTHER;
    reader->instruction->offset = take_signed(reader, distance_bytes);
    return !reader->prefix;
}

/* The destination is the `rm` operand. */
static bool operate_with_constant(struct reader *reader, uint32_t operation, int64_t constant)
{
    if (operation == GROUP_CMP || reader->in_memory)
        return true;
    if (operation == GROUP_ADD || operation == GROUP_SUB)
        return compute(reader, reader->rm, reader->rm, operation == GROUP_ADD ? constant : -constant);
    return clobber_rm(reader);
}

static bool decode_arithmetic(struct reader *reader, uint32_t opcode)
{
    if (opcode & 4)
        return !(opcode & 2) && operate_with_constant(reader, opcode >> 3, take_immediate(reader));
    take_operands(reader);
    return opcode >> 3 == GROUP_CMP || (opcode & 2 ? clobber(reader, reader->reg) : clobber_rm(reader));
}

static bool decode_move(struct reader *reader, bool to_rm)
{
    take_operands(reader);
    if (!reader->in_memory)
        return to_rm ? compute(reader, reader->rm, reader->reg, 0) : compute(reader, reader->reg, reader->rm, 0);
    reader->instruction->effect = to_rm ? EFFECT_STORE : EFFECT_LOAD;
    return to_rm || clobber(reader, reader->reg);
}

/* For an instruction that writes only its `reg` operand. */
static bool decode_to_reg(struct reader *reader, enum effect on_memory)
{
    take_operands(reader);
    reader->instruction->effect = (uint8_t)(reader->in_memory ? on_memory : EFFECT_NONE);
    return clobber(reader, reader->reg);
}

static bool decode_vector(struct reader *reader, uint8_t opcode)
{
    static const struct {
        uint8_t prefix, opcode, stored_width;
    } FORMS[] = {
        {0, 0x10, 0},    {0, 0x11, 16},    /* movups */
        {0xf2, 0x10, 0}, {0xf2, 0x11, 8},  /* movsd */
        {0, 0x28, 0},    {0, 0x29, 16},    /* movaps */
        {0x66, 0x6f, 0}, {0x66, 0x7f, 16}, /* movdqa */
        {0xf3, 0x6f, 0}, {0xf3, 0x7f, 16}, /* movdqu */
        {0xf3, 0x7e, 0}, {0x66, 0xd6, 8},  /* movq */
        {0x66, 0x6e, 0}, {0, 0x16, 0},     /* movq from a general register, movhps */
        {0x66, 0x6c, 0}, {0x66, 0xef, 0},  /* punpcklqdq, pxor */
    };
    for (size_t index = 0; index < sizeof(FORMS) / sizeof(*FORMS); index++) {
        if (FORMS[index].prefix != reader->prefix || FORMS[index].opcode != opcode)
            continue;
        reader->width = FORMS[index].stored_width;
        take_operands(reader);
        reader->instruction->effect = reader->width && reader->in_memory ? EFFECT_STORE : EFFECT_NONE;
        return !(reader->rex & REX_W) || opcode == 0x6e;
    }
    return false;
}

static bool decode_two_bytes(struct reader *reader, uint8_t opcode)
{
    if (reader->prefix == 0xf3 && opcode == 0x1e) /* endbr64 */
        return reader->bytes[reader->at++] == 0xfa;
    if (reader->prefix >= 0xf2)
        return decode_vector(reader, opcode);
    if (opcode >> 4 == 0x4 || opcode == 0xaf) /* cmov, imul */
        return decode_to_reg(reader, EFFECT_NONE);
    if ((opcode & 0xf6) == 0xb6) /* movzx, movsx */
        return decode_to_reg(reader, EFFECT_LOAD);
    if (opcode == 0xa3) { /* bt */
        take_operands(reader);
        return true;
    }
    if (opcode >> 4 == 0x8)
        return transfer(reader, EFFECT_BRANCH, 4);
    if (opcode != 0x1f && opcode >> 4 != 0x9)
        return decode_vector(reader, opcode);
    reader->width = 1; /* nop, setcc */
    take_operands(reader);
    return opcode == 0x1f ? reader->in_memory : clobber_rm(reader);
}

/* The ModRM byte's middle field chooses the operation. */
static bool decode_group(struct reader *reader, uint8_t opcode)
{
    take_operands(reader);
    uint8_t operation = reader->reg & 7;
    if (opcode <= 0x83)
        return operate_with_constant(reader, operation,
                                     opcode == 0x81 ? take_immediate(reader) : take_signed(reader, 1));
    if (opcode == 0xff && (operation == 2 || operation == 4))
        return transfer(reader, operation == 2 ? EFFECT_CALL : EFFECT_JUMP, 0);
    if (opcode == 0xff && operation == 6) /* push */
        return clobber(reader, ENCODED_RSP);
    if (opcode == 0xff) /* inc, dec */
        return operation < 2 && clobber_rm(reader);
    if (opcode >= 0xf6 && operation != 0) /* not, neg */
        return (operation == 2 || operation == 3) && clobber_rm(reader);
    if (opcode >= 0xf6 || (opcode & 0xfe) == 0xc6) { /* test or mov, with a constant */
        take_immediate(reader);
        reader->instruction->effect = opcode < 0xf6 && reader->in_memory ? EFFECT_STORE : EFFECT_NONE;
        return operation == 0 && (opcode >= 0xf6 || clobber_rm(reader));
    }
    take_signed(reader, opcode <= 0xc1); /* shl, shr, sar, and the rotations rol and ror */
    return operation != 2 && operation != 3 && operation != 6 && clobber_rm(reader);
}

/* The opcode's low bits are a register or a condition. */
static bool decode_row(struct reader *reader, uint8_t opcode)
{
    uint8_t encoded = extended(reader, opcode, REX_B);
    switch (opcode >> 4) {
    case 0x5: /* push, pop */
        return clobber(reader, ENCODED_RSP) && (!(opcode & 8) || clobber(reader, encoded));
    case 0x7:
        return transfer(reader, EFFECT_BRANCH, 1);
    case 0xb: /* mov, with a constant */
        reader->width = opcode & 8 ? reader->width : 1;
        take_signed(reader, reader->width);
        return clobber(reader, encoded);
    default:
        return false;
    }
}

static bool decode_one_byte(struct reader *reader, uint8_t opcode)
{
    static const uint8_t GROUPS[] = {0x80, 0x81, 0x83, 0xc0, 0xc1, 0xc6, 0xc7,
                                     0xd0, 0xd1, 0xd2, 0xd3, 0xf6, 0xf7, 0xff};
    /* Most operations come in pairs, of which the even one is on bytes. */
    bool paired = opcode < 0x40 || (opcode >= 0x80 && opcode <= 0x8b) || opcode == 0xa8 || opcode >= 0xc0;
    if (paired && !(opcode & 1))
        reader->width = 1;
    if (opcode < 0x40)
        return decode_arithmetic(reader, opcode);
    switch (opcode) {
    case 0x63: /* movsxd */
        return reader->width == 8 && decode_to_reg(reader, EFFECT_LOAD);
    case 0x69: /* imul, with a constant */
    case 0x6b:
        decode_to_reg(reader, EFFECT_NONE);
        take_signed(reader, opcode == 0x6b ? 1 : reader->width == 2 ? 2 : 4);
        return true;
    case 0x84: /* test */
    case 0x85:
        take_operands(reader);
        return true;
    case 0xa8:
    case 0xa9:
        take_immediate(reader);
        return true;
    case 0x88:
    case 0x89:
    case 0x8a:
    case 0x8b:
        return decode_move(reader, !(opcode & 2));
    case 0x8d: /* lea */
        return decode_to_reg(reader, EFFECT_ADDRESS) && reader->in_memory;
    case 0x90: /* nop */
        return !reader->rex;
    case 0x98: /* cdqe */
        return clobber(reader, ENCODED_RAX);
    case 0xc3:
        return transfer(reader, EFFECT_RETURN, 0);
    case 0xe8:
        return transfer(reader, EFFECT_CALL, 4);
    case 0xe9:
    case 0xeb:
        return transfer(reader, EFFECT_JUMP, opcode == 0xe9 ? 4 : 1);
    default:
        return memchr(GROUPS, opcode, sizeof(GROUPS)) ? decode_group(reader, opcode) : decode_row(reader, opcode);
    }
}

bool common_form_decode(const uint8_t *bytes, size_t size, uint64_t address, struct instruction *instruction)
{
#ifndef __x86_64__
    size = 0;
#endif
    *instruction = (struct instruction){.value = REGISTER_OTHER, .base = REGISTER_OTHER, .index = REGISTER_NONE};
    struct reader reader = {.rm = ENCODED_RAX, .instruction = instruction};
    memcpy(reader.bytes, bytes, size < LONGEST_FORM ? size : LONGEST_FORM);
    bool thread_local = reader.bytes[0] == PREFIX_FS; /* as the stack protector's word is */
    reader.at = thread_local;
    if (reader.bytes[0] == 0x66 || (reader.bytes[0] & 0xfe) == 0xf2)
        reader.prefix = reader.bytes[reader.at++];
    if (reader.bytes[reader.at] >> 4 == 4)
        reader.rex = reader.bytes[reader.at++];
    reader.width = reader.rex & REX_W ? 8 : reader.prefix == 0x66 ? 2 : 4;

    uint8_t opcode = reader.bytes[reader.at++];
    bool known = opcode == 0x0f ? decode_two_bytes(&reader, reader.bytes[reader.at++])
                                : reader.prefix < 0xf2 && decode_one_byte(&reader, opcode);
    if (thread_local) {
        known &= reader.in_memory && (instruction->effect == EFFECT_NONE || instruction->effect == EFFECT_LOAD);
        instruction->base = REGISTER_OTHER;
    }
    instruction->length = reader.at;
    if (instruction->base == REGISTER_BIAS)
        instruction->offset = (int64_t)(address + reader.at + (uint64_t)instruction->offset);
    return known && reader.at <= size;
}
