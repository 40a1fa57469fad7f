/* The profiler's questions about a file of machine code, which a parser answers from its symbols and unwinding tables.
 * Each may fail with ERROR_PENDING. */
#pragma once

#include "binary/functions.h"
#include "native/modules/cfi.h"
#include "sandbox/sandbox.h"

struct module_source {
    struct parser *parser;
    int file;
    const char *path;
    const struct target_root *root; /* where its debug file is sought */
};

struct module_facts {
    struct elf_outline outline;
    uint64_t entry; /* of a program; else beyond any address */
    char build_id[2 * MAX_BUILD_ID_BYTES + 1];
};

struct address_facts {
    struct address_range span;      /* of the addresses that have the same */
    struct function_range function; /* its size is 0 if it is not known */
    char *name;                     /* these two are the caller's to free, and may be NULL */
    struct cfi_rule *rule;
};

bool module_parse(const struct module_source *source, struct module_facts *facts, GError **error);
bool module_parse_address(const struct module_source *source, uint64_t address, struct address_facts *facts,
                          GError **error);
