/* The libraries that the build makes from fixtures/, and files made of bytes. */
#pragma once

#include "ruby/process/process.h"

char *fixture_path(const char *name);
GBytes *fixture_bytes(const char *name);

/* An ELF file that holds these bytes, or NULL. */
struct elf_file *elf_file_open(const char *path, GError **error);
struct elf_file *elf_file_of_bytes(const void *bytes, size_t size);

/* This process, with the mock library loaded as its Ruby. Both last until it ends. */
struct ruby_process *own_process(void);
uint64_t own_symbol(const char *name); /* in that library */

/* From its own DWARF, read in this process. The files that it names are sought under `root`. */
bool layout_of_file(const struct elf_file *file, const char *root, struct layout *layout, GError **error);

/* As a parser has it. Takes the file, and gives NULL if it is not Ruby. */
struct ruby_binary *binary_of_file(struct elf_file *file, const char *path);
