/* Finding the separate files that hold a binary's DWARF, as a debugger would. Paths are as the target knows them. */
#pragma once

#include "binary/elf_file.h"
#include "sandbox/root.h"

#define COMMON_DEBUG_LINK ".gnu_debugaltlink"

/* Looks by build id and by .gnu_debuglink. Gives NULL if no file matches the binary; else `found_path` is set, unless
 * it is NULL. */
struct elf_file *debug_file_find(const struct elf_file *binary, const char *path, const struct target_root *root,
                                 char **found_path);

/* Distributions move what their debug files have in common into one more. This finds the one that `file` links to. */
struct elf_file *debug_file_find_common(const struct elf_file *file, const char *path, const struct target_root *root,
                                        GError **error);
