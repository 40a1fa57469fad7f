/* The part of code.c that knows the instruction set: decoder_x86.c or decoder_arm64.c, whichever is being built for. */
#pragma once

#include "binary/code/code.h"

#include <capstone/capstone.h>

extern const struct instruction_set {
    cs_arch architecture;
    cs_mode mode;
    uint32_t callee_saved; /* a mask of registers */
} INSTRUCTION_SET;

uint8_t decoder_register(unsigned int capstone_register);

/* Fills in the effect and its operands. */
void decoder_translate(const cs_insn *decoded, struct instruction *instruction);
