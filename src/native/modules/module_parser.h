/* What a parser tells of a file of machine code, from its symbols and unwinding tables. */
#pragma once

#include "native/modules/cfi.h"
#include "native/modules/symbols.h"
#include "sandbox/sandbox.h"

/* It is sent up to the path's NUL. */
struct module_question {
    uint64_t address;
    char path[PATH_MAX]; /* beside which its debug file is sought */
};

struct module_facts {
    struct elf_outline outline;
    char build_id[2 * MAX_BUILD_ID_BYTES + 1];
};

struct address_facts {
    struct address_range span;      /* of the addresses that have the same */
    struct function_range function; /* its size is 0 if it is not known */
    uint32_t has_rule;
    struct cfi_rule rule;
    char name[4 * MAX_SYMBOL_NAME_BYTES + 1]; /* empty if there is no symbol */
};

bool answer_module_facts(struct job *job, GError **error);
bool answer_address_facts(struct job *job, GError **error);
