/* One function's instructions in order, for choosing where a uprobe may stand. They are decoded from its first byte,
 * since a probe in the middle of an instruction would corrupt the program. A position counts them from 0. */
#pragma once

#include "binary/code/code.h"

#define NO_TARGET UINT32_MAX

struct listing_entry {
    struct instruction instruction;
    uint64_t address;
    uint32_t target; /* the position that it jumps or branches to, or NO_TARGET */
    bool joined;     /* some instruction has it as its target */
};

struct listing {
    struct listing_entry *entries; /* as far as the bytes could be decoded */
    uint32_t count;
};

struct listing *listing_new(struct code *code, const uint8_t *bytes, size_t size, uint64_t address);
void listing_free(struct listing *listing);

/* Whether the next instruction runs whenever this one has, and at no other time. */
bool listing_runs_on(const struct listing *listing, uint32_t position);

/* The instruction shortly before this one that last wrote a register, or NULL. */
const struct instruction *listing_source_of(const struct listing *listing, uint32_t position, uint8_t number);

/* Whether the instruction, a store, clears the word at an offset with a constant or a general register. */
bool listing_stores_zero(const struct listing *listing, uint32_t position, uint32_t offset);

/* The place for a probe that is to fire once the instruction has run, or NULL if there is none: the first
 * emulated instruction, or else the last one before the code forks or joins. A call counts as a fork unless
 * `past_calls`. */
const struct listing_entry *listing_probe_after(const struct listing *listing, uint32_t position, bool past_calls);
