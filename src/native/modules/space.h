/* Where a process has its code. The files are held open, so that its last samples can be unwound after it has gone. */
#pragma once

#include "native/modules/module.h"

struct region {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    struct module *module; /* NULL if the file could not be had */
};

struct space;

/* Borrows the modules. A forked child starts with what its `parent` has; without one, the mappings are read now. */
struct space *space_new(struct modules *modules, pid_t pid, const struct space *parent);
void space_free(struct space *space);

pid_t space_pid(const struct space *space);

/* Before each sample: reads the mappings again if they may have changed. With `lost`, an address of the sample was in
 * none of them. Gives whether it did. */
bool space_refresh(struct space *space, uint64_t code_pages, uint64_t sampled_ns, bool lost);

const struct region *space_find(const struct space *space, uint64_t address); /* borrowed until the next refresh */
bool space_is_generated(const struct space *space, uint64_t address);         /* a JIT's code, say */
