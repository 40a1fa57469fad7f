/* Finds the file whose malloc a Ruby calls, and the sites in it. A file is parsed once for all its processes. */
#pragma once

#include "ruby/process/process.h"
#include "shared/buffers.h"

/* As one process and its forks have mapped it. Counted references. */
struct malloc_library {
    int file;
    uint32_t site_count;
    struct malloc_site sites[MAX_MALLOC_SITES]; /* with the process's addresses */
    uint64_t offsets[MAX_MALLOC_SITES];         /* in the file */
};

struct malloc_catalog;

struct malloc_catalog *malloc_catalog_new(void);
void malloc_catalog_free(struct malloc_catalog *catalog);

/* Fails with ERROR_PENDING until the process has called malloc, and while the file is being parsed. */
struct malloc_library *malloc_catalog_find(struct malloc_catalog *catalog, const struct ruby_process *process,
                                           GError **error);

struct malloc_library *malloc_library_ref(struct malloc_library *library);
void malloc_library_unref(struct malloc_library *library);
