/* Decodes a binary's machine code. Nothing here runs it. */
#pragma once

#include "binary/code/instruction.h"
#include "binary/elf_file.h"
#include "sandbox/sandbox.h"

struct code;

/* Borrows both. The parser disassembles; within a parser it is NULL. */
struct code *code_new(const struct elf_file *file, struct parser *parser);
void code_free(struct code *code);

/* False where there is no valid instruction, or the parser has not answered. Results are cached. */
bool code_decode(struct code *code, uint64_t address, struct instruction *instruction);

/* The same for code that is not in the file. `address` is where the bytes are. */
bool code_decode_bytes(struct code *code, const uint8_t *bytes, size_t size, uint64_t address,
                       struct instruction *instruction);

/* The same two, for a caller that only steps a `struct machine`. They seldom need the parser: see common_forms.h. */
bool code_skim(struct code *code, uint64_t address, struct instruction *instruction);
bool code_skim_bytes(struct code *code, const uint8_t *bytes, size_t size, uint64_t address,
                     struct instruction *instruction);

bool code_went_unanswered(const struct code *code); /* whether that is why the last of those failed */
