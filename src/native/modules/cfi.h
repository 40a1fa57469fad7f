/* Call-frame information: how to get from one machine frame to its caller's.
 *
 * libdw reads .eh_frame, which is slow, so what it says of an address is boiled down to a rule that can be kept. */
#pragma once

#include "binary/elf_file.h"

/* DWARF's numbers. */
#if defined(__x86_64__)
enum {
    DWARF_FP = 6,
    DWARF_SP = 7,
    DWARF_REGISTERS = 16,
};
#define CALLEE_SAVED_REGISTERS UINT32_C(0xf048) /* rbx, rbp, r12 to r15 */
#define CODE_ADDRESS_MASK UINT64_MAX
#else
enum {
    DWARF_FP = 29,
    DWARF_SP = 31,
    DWARF_REGISTERS = 32,
};
#define CALLEE_SAVED_REGISTERS UINT32_C(0x3ff80000) /* x19 to x29 */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* pointer authentication signs the rest */
#endif

struct registers {
    uint64_t pc;
    uint32_t known; /* a bit for each of the values */
    uint64_t values[DWARF_REGISTERS];
};

struct stack_copy {
    uint64_t start;
    uint64_t size;
    const uint8_t *bytes;
};

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *word);

enum step {
    STEP_CALLER,
    STEP_INTERRUPTED, /* out of a signal handler: the new pc is no return address */
    STEP_ROOT,        /* there is no caller */
    STEP_OFF_THE_COPY,
    STEP_FAILED,
};

struct cfi;
struct cfi_rule;

struct cfi *cfi_new(const struct elf_file *file); /* borrows it; NULL if it has no tables */
void cfi_free(struct cfi *cfi);

/* For one of the file's addresses. NULL if there is none, or it is beyond what a rule can say. Free it with g_free.
 * `span` is set to addresses around it that have the same rule. */
struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address, struct address_range *span);

/* For passing one from a parser. The second gives a copy, or NULL if the bytes are no valid rule. */
size_t cfi_rule_bytes(const struct cfi_rule *rule);
struct cfi_rule *cfi_rule_from_bytes(const void *bytes, size_t size);

enum step cfi_step(const struct cfi_rule *rule, const struct stack_copy *stack, struct registers *registers);
