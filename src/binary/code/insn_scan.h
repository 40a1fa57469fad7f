/* Guesses from raw bytes at where certain instructions are, far faster than decoding them. A guess may be wrong, and
 * may point into the middle of an instruction: it only says which function is worth decoding. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct code_block {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

enum access {
    ACCESS_LOAD, /* these two are of a word, alone or with its neighbour */
    ACCESS_STORE,
    ACCESS_NARROW_STORE,
    ACCESS_UPDATE, /* in place, by one instruction */
};

/* Guesses are addresses, as uint64_t. */
GArray *insn_scan_guesses_new(void);

/* Appends the accesses to a field at this offset, which is not 0, from a register other than the stack pointer. */
void insn_scan_fields(const struct code_block *code, enum access access, uint32_t offset, GArray *guesses);

/* Keeps only the guesses that have such an access within a few instructions. */
void insn_scan_keep_near(const struct code_block *code, enum access access, uint32_t offset, GArray *guesses);

/* Appends the direct calls and jumps to any of `targets`, which are addresses too. */
void insn_scan_calls(const struct code_block *code, const GArray *targets, GArray *guesses);

/* Whether the last instruction in these bytes is a call through a register or memory. */
#define CALL_LOOKBACK_BYTES 8
bool insn_scan_ends_indirect_call(const uint8_t code[CALL_LOOKBACK_BYTES]);

/* For the files of each instruction set. */
void insn_scan_guess(const struct code_block *code, size_t position, GArray *guesses);
bool insn_scan_is_among(const GArray *addresses, uint64_t address);
