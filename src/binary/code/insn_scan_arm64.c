#include "binary/code/insn_scan.h"

#include <string.h>

#ifdef __aarch64__

enum {
    INSTRUCTION_BYTES = 4,
    BASE_SHIFT = 5,
    BASE_MASK = 31,
    BASE_STACK = 31,
    DISTANCE_BITS = 26,
    TRANSFER_MASK = 0x7c000000,
    TRANSFER = 0x14000000, /* b and bl */
    WORD = sizeof(uint64_t),
};

/* Where an encoding keeps its offset. */
struct offset_field {
    uint8_t shift;
    uint16_t most;
};

static const struct offset_field SINGLE = {10, 4095};
static const struct offset_field PAIR = {15, 63};

/* An encoding, whose offset counts in units. It reaches a field that lies `into` bytes after that offset. */
static const struct form {
    enum access access;
    uint32_t opcode;
    const struct offset_field *field;
    uint8_t unit;
    uint8_t into;
} FORMS[] = {
    {ACCESS_LOAD, 0xf9400000, &SINGLE, WORD, 0},         /* ldr x */
    {ACCESS_LOAD, 0xa9400000, &PAIR, WORD, 0},           /* ldp x */
    {ACCESS_LOAD, 0xa9400000, &PAIR, WORD, WORD},        /* ldp x */
    {ACCESS_STORE, 0xf9000000, &SINGLE, WORD, 0},        /* str x */
    {ACCESS_STORE, 0xa9000000, &PAIR, WORD, 0},          /* stp x */
    {ACCESS_STORE, 0xa9000000, &PAIR, WORD, WORD},       /* stp x */
    {ACCESS_STORE, 0x3d800000, &SINGLE, 2 * WORD, 0},    /* str q */
    {ACCESS_STORE, 0x3d800000, &SINGLE, 2 * WORD, WORD}, /* str q */
    {ACCESS_NARROW_STORE, 0x39000000, &SINGLE, 1, 0},    /* strb */
    {ACCESS_NARROW_STORE, 0x79000000, &SINGLE, 2, 0},    /* strh */
    {ACCESS_NARROW_STORE, 0xb9000000, &SINGLE, 4, 0},    /* str w */
};

static uint32_t instruction_at(const uint8_t *bytes)
{
    uint32_t instruction;
    memcpy(&instruction, bytes, sizeof(instruction));
    return instruction;
}

static void find_form(const struct code_block *code, const struct form *form, uint32_t offset, GArray *guesses)
{
    uint32_t units = (offset - form->into) / form->unit;
    if ((offset - form->into) % form->unit != 0 || units > form->field->most)
        return;
    uint32_t mask = UINT32_MAX << form->field->shift;
    uint32_t sought = form->opcode | units << form->field->shift;
    for (size_t at = 0; at + INSTRUCTION_BYTES <= code->size; at += INSTRUCTION_BYTES) {
        uint32_t instruction = instruction_at(code->bytes + at);
        if ((instruction & mask) == sought && (instruction >> BASE_SHIFT & BASE_MASK) != BASE_STACK)
            insn_scan_guess(code, at, guesses);
    }
}

void insn_scan_fields(const struct code_block *code, enum access access, uint32_t offset, GArray *guesses)
{
    for (size_t index = 0; index < G_N_ELEMENTS(FORMS); index++)
        if (FORMS[index].access == access)
            find_form(code, &FORMS[index], offset, guesses);
}

void insn_scan_calls(const struct code_block *code, const GArray *targets, GArray *guesses)
{
    for (size_t at = 0; at + INSTRUCTION_BYTES <= code->size; at += INSTRUCTION_BYTES) {
        uint32_t instruction = instruction_at(code->bytes + at);
        int64_t distance = (int32_t)(instruction << (32 - DISTANCE_BITS)) >> (32 - DISTANCE_BITS);
        if ((instruction & TRANSFER_MASK) == TRANSFER &&
            insn_scan_is_among(targets, code->address + at + (uint64_t)(distance * INSTRUCTION_BYTES)))
            insn_scan_guess(code, at, guesses);
    }
}

bool insn_scan_ends_indirect_call(const uint8_t code[CALL_LOOKBACK_BYTES])
{
    return (instruction_at(code + CALL_LOOKBACK_BYTES - INSTRUCTION_BYTES) & 0xfffffc1f) == 0xd63f0000; /* blr */
}

#endif
