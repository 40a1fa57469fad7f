/* Call-frame information: how to get from one machine frame to its caller's.
 *
 * libdw reads .eh_frame, which is slow, so what it says of an address is reduced to a rule that can be cached. */
#pragma once

#include "binary/elf_file.h"

/* DWARF's numbers. */
#if defined(__x86_64__)
enum {
    DWARF_FP = 6,
    DWARF_SP = 7,
    DWARF_REGISTERS = 16,
    CALLEE_SAVED_COUNT = 6,
};
#define CALLEE_SAVED_REGISTERS UINT32_C(0xf048) /* rbx, rbp, r12 to r15 */
#define CODE_ADDRESS_MASK UINT64_MAX
#else
enum {
    DWARF_FP = 29,
    DWARF_SP = 31,
    DWARF_REGISTERS = 32,
    CALLEE_SAVED_COUNT = 11,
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

/* A register or the CFA, plus `offset`; with `read`, the word on the stack at that address, plus `addend`. */
struct cfi_term {
    int32_t offset;
    int32_t addend;
    uint8_t base;
    bool read;
    uint8_t target; /* the register that it restores */
};

struct cfi_rule {
    struct cfi_term cfa;
    struct cfi_term return_address;
    uint32_t kept; /* the registers that still hold the caller's values */
    bool outermost;
    bool signal;
    uint8_t count;
    struct cfi_term saved[CALLEE_SAVED_COUNT];
};

/* For one of the file's addresses. False if there is none, or it is beyond what a rule can say. `span` is set to
 * addresses around it that have the same rule. */
bool cfi_rule_at(struct elf_file *file, uint64_t address, struct cfi_rule *rule, struct address_range *span);
bool cfi_rule_is_valid(const struct cfi_rule *rule); /* for one that a parser has sent */

/* `rule` may be NULL. */
enum step cfi_step(const struct cfi_rule *rule, const struct stack_copy *stack, struct registers *registers);
