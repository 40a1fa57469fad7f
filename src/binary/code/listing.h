/* One function's instructions in order, for choosing where a uprobe may stand. They are decoded from its first byte,
 * since a probe in the middle of an instruction would corrupt the program. */
#pragma once

#include "binary/code/code.h"

#define NO_LINE UINT32_MAX

struct line {
    struct instruction instruction;
    uint64_t address;
    uint32_t target; /* the line that it jumps or branches to, or NO_LINE */
    bool joined;     /* some line has it as its target */
};

struct listing {
    struct line *lines; /* as far as the bytes could be decoded */
    uint32_t count;
};

struct listing *listing_new(struct code *code, const uint8_t *bytes, size_t size, uint64_t address);
void listing_free(struct listing *listing);

/* Whether the line after this one runs whenever this one has, and at no other time. */
bool listing_runs_on(const struct listing *listing, uint32_t line);

/* The instruction shortly before the line that last wrote a register, or NULL. */
const struct instruction *listing_source_of(const struct listing *listing, uint32_t line, uint8_t number);

/* Whether the line, a store, clears the word at an offset with a constant or a general register. */
bool listing_stores_zero(const struct listing *listing, uint32_t line, uint32_t offset);

/* The address for a probe that is to fire once the line has run, or 0 if there is none: that of the first emulated
 * instruction, or else the last one before the code forks or joins. A call counts as a fork unless `past_calls`. */
uint64_t listing_probe_after(const struct listing *listing, uint32_t line, bool past_calls);
