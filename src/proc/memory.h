/* Reading an address space: a live process's, or for tests any bytes at all. */
#pragma once

#include "util/errors.h"

#include <stdint.h>
#include <sys/types.h>

struct memory {
    bool (*read)(const struct memory *memory, uint64_t address, void *buffer, size_t size);
    int fd; /* of a live process, else -1 */
};

/* The handle stays with the program that the process ran when it was opened: after an exec or an exit, reads fail. */
struct memory *memory_open(pid_t pid, GError **error);
struct memory memory_of_descriptor(int fd); /* the same from the `fd` of such a handle, which it borrows */

/* Reads `source`, which it borrows, through copies of its pages: for many small reads of what does not change. */
struct memory *memory_cached(const struct memory *source);
void memory_close(struct memory *memory);

typedef struct memory Memory;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Memory, memory_close)

/* All of it or nothing. */
static inline bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory->read(memory, address, buffer, size);
}

uint64_t memory_word(const struct memory *memory, uint64_t address); /* 0 if it cannot be read */

/* A C string that fits in `capacity` with its NUL. */
bool memory_string(const struct memory *memory, uint64_t address, char *buffer, size_t capacity);
