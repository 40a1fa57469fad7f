/* An access to a field is encoded as prefixes, an opcode, a ModRM byte, perhaps a SIB byte, and the offset. The offset
 * is sought first, and the rest is read backwards from there. */
#include "binary/code/insn_scan.h"

#include <string.h>

#ifdef __x86_64__

enum {
    REX_W_MASK = 0xf8,
    REX_W = 0x48,
    MOD_MASK = 0xc0,
    MOD_BYTE_OFFSET = 0x40,
    MOD_LONG_OFFSET = 0x80,
    RM_MASK = 0x07,
    RM_SIB = 0x04,
    SIB_STACK = 0x24,
    SIB_NO_INDEX_MASK = 0x3f,
    REX_B_MASK = 0xf1,
    REX_B = 0x41,
    BYTES_BEFORE_OFFSET = 4, /* that are looked at */
    CALL = 0xe8,
    JUMP = 0xe9,
    CALL_BYTES = 5,
};

/* The last byte of each opcode. What looks like a prefix may be the end of the instruction before, so a narrow access
 * is sought with and without it. */
static const struct {
    const char *after_rex_w; /* the prefix for 64-bit operands */
    const char *otherwise;   /* for a load or a store, those of vectors */
} OPCODES[] = {
    [ACCESS_LOAD] = {"\x8b", "\x10\x28\x6f\x7e"},
    [ACCESS_STORE] = {"\x89\xc7", "\x11\x29\x7f\xd6"},
    [ACCESS_NARROW_STORE] = {"\x88\x89\xc6\xc7", "\x88\x89\xc6\xc7"},
    [ACCESS_UPDATE] = {"\x01\x80\x81\x83\xff", "\x01\x80\x81\x83\xff"},
};

static bool makes_access(const uint8_t *opcode, enum access access, bool vectors_only)
{
    bool whole_word = !vectors_only && (opcode[-1] & REX_W_MASK) == REX_W;
    return *opcode && strchr(whole_word ? OPCODES[access].after_rex_w : OPCODES[access].otherwise, *opcode);
}

static bool ends_access(const uint8_t *offset, uint8_t mod, enum access access, bool vectors_only)
{
    if ((offset[-1] & MOD_MASK) == mod && (offset[-1] & RM_MASK) != RM_SIB &&
        makes_access(offset - 2, access, vectors_only))
        return true;
    bool on_stack = (offset[-1] & SIB_NO_INDEX_MASK) == SIB_STACK && (offset[-4] & REX_W_MASK) == REX_W &&
                    (offset[-4] & REX_B_MASK) != REX_B;
    return (offset[-2] & (MOD_MASK | RM_MASK)) == (mod | RM_SIB) && !on_stack &&
           makes_access(offset - 3, access, vectors_only);
}

static void find_accesses(const struct code_block *code, enum access access, uint32_t offset, bool vectors_only,
                          GArray *guesses)
{
    uint8_t encoded[sizeof(offset)];
    memcpy(encoded, &offset, sizeof(offset));
    size_t size = offset <= INT8_MAX ? 1 : sizeof(offset);
    size_t key = size > 1 && encoded[0] == 0 ? 1 : 0; /* code is full of zeros */
    for (size_t at = BYTES_BEFORE_OFFSET; at + size <= code->size; at++) {
        const uint8_t *found = memchr(code->bytes + at + key, encoded[key], code->size - size - at + 1);
        if (!found)
            break;
        at = (size_t)(found - code->bytes) - key;
        if (ends_access(code->bytes + at, size == 1 ? MOD_BYTE_OFFSET : MOD_LONG_OFFSET, access, vectors_only) &&
            memcmp(code->bytes + at, encoded, size) == 0)
            insn_scan_guess(code, at, guesses);
    }
}

void insn_scan_fields(const struct code_block *code, enum access access, uint32_t offset, GArray *guesses)
{
    find_accesses(code, access, offset, false, guesses);
    if (access <= ACCESS_STORE && offset > sizeof(uint64_t))
        find_accesses(code, access, offset - (uint32_t)sizeof(uint64_t), true, guesses);
}

static void find_transfers(const struct code_block *code, uint8_t opcode, const GArray *targets, GArray *guesses)
{
    for (size_t at = 0; at + CALL_BYTES <= code->size; at++) {
        const uint8_t *found = memchr(code->bytes + at, opcode, code->size - CALL_BYTES - at + 1);
        if (!found)
            break;
        at = (size_t)(found - code->bytes);
        int32_t distance;
        memcpy(&distance, found + 1, sizeof(distance));
        if (insn_scan_is_among(targets, code->address + at + CALL_BYTES + (uint64_t)(int64_t)distance))
            insn_scan_guess(code, at, guesses);
    }
}

void insn_scan_calls(const struct code_block *code, const GArray *targets, GArray *guesses)
{
    find_transfers(code, CALL, targets, guesses);
    find_transfers(code, JUMP, targets, guesses);
}

/* 0xff /2, whose ModRM byte tells its length. */
bool insn_scan_ends_indirect_call(const uint8_t code[CALL_LOOKBACK_BYTES])
{
    static const uint8_t DISPLACEMENT_BYTES[4] = {0, 1, 4, 0};
    for (size_t length = 2; length < CALL_LOOKBACK_BYTES; length++) {
        const uint8_t *call = code + CALL_LOOKBACK_BYTES - length;
        unsigned mode = call[1] >> 6;
        unsigned base = call[1] & RM_MASK;
        size_t expected = 2U + DISPLACEMENT_BYTES[mode] + (mode != 3 && base == RM_SIB);
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && length == expected && !(mode == 0 && base == 5))
            return true;
    }
    return false;
}

#endif
