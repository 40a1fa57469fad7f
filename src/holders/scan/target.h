/* A Ruby whose heap is to be read. */
#pragma once

#include "ruby/process/process.h"

/* Static variables of Ruby's that only a read of the heap needs. Each is 0 if it was not found. */
struct heap_variables {
    uint64_t globals;       /* the address of the pointer to their table */
    uint64_t exit_handlers; /* and of the pointer to their list */
};

struct heap_target {
    struct ruby_build build;
    uint64_t bias;
    const struct memory *memory;
    struct heap_variables variables;
    uint64_t size_bytes;          /* of its memory, resident or swapped */
    struct ruby_process *process; /* NULL if `memory` is no live process's */
};

/* For a process that has passed its check. It borrows both. */
struct heap_target heap_target_of(struct ruby_process *process, const struct memory *memory);
