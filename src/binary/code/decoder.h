/* The part of code.c that knows the instruction set: decoder_x86.c or decoder_arm64.c, whichever is being built for. */
#pragma once

#include "binary/code/instruction.h"

#include <capstone/capstone.h>

cs_err decoder_open(csh *handle);
uint8_t decoder_register(unsigned int capstone_register);

/* Fills in the effect and its operands. */
void decoder_translate(const cs_insn *decoded, struct instruction *instruction);
