/* Decodes the commonest forms of instruction in the profiler's own process, where a question to the parser would cost
 * more than a sample does. It reads at most 15 bytes and allocates nothing. It knows only x86-64. */
#pragma once

#include "binary/code/instruction.h"

#include <stddef.h>

/* False for any other form. It fills in what a `struct machine` needs and no more: the length, the clobbers, and the
 * effect with its operand. An update of memory has no effect, and an indirect transfer no operand. */
bool common_form_decode(const uint8_t *bytes, size_t size, uint64_t address, struct instruction *instruction);
