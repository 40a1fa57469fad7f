/* Reading much of a process's memory at once, without making it larger.
 *
 * process_vm_readv is several times as fast as /proc/PID/mem. But it pins the pages that it reads, and the kernel
 * gives a process its own copy of a pinned page that it shared after a fork. So only pages that the process alone maps
 * are read that way. */
#pragma once

#include "proc/memory.h"

struct memory_span {
    uint64_t address;
    void *buffer;
    size_t size;
    bool read; /* the result: all of it, or nothing that can be used */
};

struct bulk_memory;

/* Borrows the process's `memory`. With a pid of 0, everything is read through that. */
struct bulk_memory *bulk_memory_new(const struct memory *memory, pid_t pid);
void bulk_memory_free(struct bulk_memory *bulk);

/* After an exec this may give the new program's bytes, so finish with a read of `memory`, which then fails. */
void bulk_memory_read(struct bulk_memory *bulk, struct memory_span *spans, size_t count);
