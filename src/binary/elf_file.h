/* An ELF file from a target. It is read, never mapped, so that cutting it short cannot crash the profiler, and no
 * size that it states is believed beyond the file's own. Addresses are the file's, before any load bias.
 *
 * Only a parser (sandbox/sandbox.h) calls elf_file_new. The profiler makes its own from the outline that it is sent. */
#pragma once

#include "proc/maps.h"

#include <elf.h>

enum {
    MAX_BUILD_ID_BYTES = 64
};

struct elf_file;

struct elf_segment {
    uint64_t address;
    uint64_t size; /* in memory */
    uint64_t offset;
    uint64_t file_size;
    bool writable;
    bool executable;
};

/* All that it takes to read the file's bytes by address. */
struct elf_outline {
    uint32_t machine;
    uint32_t segment_count;
    struct elf_segment segments[32]; /* the loadable ones */
    uint64_t entry;                  /* of a program; INT64_MAX for a library */
};

/* A section of symbols or of dynamic entries. Every offset below `names_size` starts a string that ends in `names`. */
struct elf_table {
    const void *entries;
    size_t size; /* in bytes; 0 if the file has no such table */
    const char *names;
    size_t names_size;
};

struct function_range {
    uint64_t address;
    uint32_t size;
};

/* Takes the descriptor, also when it fails. Accepts 64-bit little-endian files only. */
struct elf_file *elf_file_new(int fd, GError **error);
struct elf_file *elf_file_from_outline(int fd, const struct elf_outline *outline); /* it has no sections or symbols */
void elf_file_free(struct elf_file *file);

typedef struct elf_file ElfFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

const struct elf_outline *elf_file_outline(const struct elf_file *file);
int elf_file_descriptor(const struct elf_file *file);
const char *elf_file_architecture(const struct elf_file *file); /* as uname(1) has it, or NULL if not supported */

/* The executable segment that holds an address, or NULL; and where in the file that address is. */
const struct elf_segment *elf_file_code_segment(const struct elf_file *file, uint64_t address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);

/* What to add to the file's addresses in a process that has this mapping of it. */
bool elf_file_bias(const struct elf_file *file, const struct mapping *mapping, uint64_t *bias);

bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);
size_t elf_file_read_some(const struct elf_file *file, uint64_t address, void *buffer, size_t size); /* how much */
char *elf_file_string(const struct elf_file *file, uint64_t address); /* a short one, as UTF-8, or NULL */

/* The bytes of sections belong to the file. One that is missing, compressed or over 64 MiB gives NULL and size 0. */
const void *elf_file_section(const struct elf_file *file, const char *name, size_t *size);
struct elf_table elf_file_table(const struct elf_file *file, uint32_t type); /* the first of SHT_SYMTAB, say */
bool elf_file_has_section(const struct elf_file *file, const char *name);
uint64_t elf_file_debug_bytes(const struct elf_file *file); /* its DWARF's size, once inflated */
char *elf_file_build_id(const struct elf_file *file);       /* in hex, or NULL */
char *hex_of_build_id(const uint8_t *bytes, size_t size);   /* NULL unless the size is plausible */

/* The address of a defined symbol, or 0. The second looks in the full symbol table too, which is far larger. */
uint64_t elf_file_exported(struct elf_file *file, const char *name);
uint64_t elf_file_symbol(struct elf_file *file, const char *name);
bool elf_file_exports_function_at(struct elf_file *file, uint64_t address, struct function_range *function);
bool elf_file_imports(struct elf_file *file, const char *name);

/* Where the dynamic linker puts the address of a variable or a function that the file uses, or 0. */
uint64_t elf_file_slot_of(struct elf_file *file, const char *name);

/* The strings of the dynamic section's entries with this tag, such as DT_NEEDED. */
GStrv elf_file_dynamic_strings(struct elf_file *file, int64_t tag);

/* These two read the unwinding tables, which stripping leaves in place, at their first call. */
bool elf_file_function_at(struct elf_file *file, uint64_t address, struct function_range *function);
struct Dwarf_CFI_s *elf_file_cfi(struct elf_file *file); /* libdw's handle, which the file owns; or NULL */
