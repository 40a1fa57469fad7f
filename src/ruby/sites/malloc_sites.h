/* Finds the places in an allocator's code that only large requests pass: see shared/buffers.h. It runs in a parser. */
#pragma once

#include "binary/elf_file.h"
#include "shared/buffers.h"

/* Of struct malloc_site, at most MAX_MALLOC_SITES, with the file's addresses. Empty if it does not define malloc. */
GArray *malloc_sites_find(struct elf_file *file);
