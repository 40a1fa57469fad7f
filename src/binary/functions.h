/* Where a binary's functions lie, from its unwinding tables, which stripping leaves in place. */
#pragma once

#include "binary/elf_file.h"

struct function_range {
    uint64_t address;
    uint32_t size;
};

struct functions;

/* Borrows the file. It knows of none if the tables are not in the usual form. */
struct functions *functions_new(const struct elf_file *file);
void functions_free(struct functions *functions);

/* The one that an address lies in. */
bool functions_find(const struct functions *functions, uint64_t address, struct function_range *function);

/* Where in the file an address of its code is. */
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
