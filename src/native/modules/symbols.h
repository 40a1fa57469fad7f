/* The names of functions by address, from an ELF file or from the kernel. */
#pragma once

#include "binary/elf_file.h"

enum {
    MAX_SYMBOL_NAME_BYTES = 1024 /* before any byte that is not UTF-8 is written out as \xNN */
};

struct symbols;

/* From its full table, or else from the one for linking. Borrows the file. Never NULL. */
struct symbols *symbols_of_file(const struct elf_file *file);

/* From lines as /proc/kallsyms has them. NULL if it cannot be read, or hides the addresses. */
struct symbols *symbols_of_kernel(const char *path);

void symbols_free(struct symbols *symbols);

/* The one that covers an address, as it stands in the table, and its start; or NULL. One that states no size covers
 * only its own address. `symbols` may be NULL. */
const char *symbols_find(const struct symbols *symbols, uint64_t address, uint64_t *start);

/* As users read it, in UTF-8: demangled, and without a version or the suffix of a compiler's clone. */
char *symbol_to_name(const char *symbol);
