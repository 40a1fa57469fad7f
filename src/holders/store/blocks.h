/* Copies of a process's pages, for the many small reads of what objects own.
 *
 * A system call for each would take most of the time. So unless `blocking` is set, a read of a page that has no copy
 * fails, sets `missed` and leaves a request. The caller goes on to other objects, has all the requests fetched at once,
 * and starts again on those that missed. */
#pragma once

#include "holders/store/bulk_memory.h"
#include "holders/store/number_map.h"

enum {
    BLOCK_BYTES = 4096,
    MAX_BLOCKS = 1024,
    MAX_VIEW_BYTES = 128 * 1024,
    MAX_COPIED_BYTES = 2 * BLOCK_BYTES, /* a larger view is read from the process */
};

/* Bytes that the caller has already, and that are read in place of the process's. */
struct known_bytes {
    uint64_t address;
    size_t size;
    const uint8_t *bytes;
};

struct blocks {
    struct memory memory; /* reads through the copies */
    struct known_bytes known;
    bool blocking;
    bool missed;

    struct bulk_memory *bulk;
    struct number_map numbers; /* by address; each is one more than its place in the arrays */
    size_t fetched;
    size_t count;
    uint64_t addresses[MAX_BLOCKS];
    bool readable[MAX_BLOCKS];
    struct vector copies; /* of all blocks, and then room for one view */
};

struct blocks *blocks_new(const struct memory *memory, pid_t pid, struct read_budget *budget);
void blocks_free(struct blocks *blocks);

const uint8_t *blocks_view_unknown(struct blocks *blocks, uint64_t address, size_t size); /* for blocks_view */

/* At most MAX_VIEW_BYTES, until the next call; or NULL. */
static inline const uint8_t *blocks_view(struct blocks *blocks, uint64_t address, size_t size)
{
    uint64_t offset = address - blocks->known.address;
    return offset < blocks->known.size && size <= blocks->known.size - offset
               ? blocks->known.bytes + offset
               : blocks_view_unknown(blocks, address, size);
}

/* From the process as it is now. */
bool blocks_read_now(struct blocks *blocks, uint64_t address, void *buffer, size_t size);

void blocks_fetch(struct blocks *blocks);
void blocks_forget(struct blocks *blocks);
