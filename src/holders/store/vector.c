#include "holders/store/vector.h"

#include <linux/mman.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SMALLEST_BYTES = 1024,
    FAULTED_BYTES = 1 << 18,
    MAPPING_STEP_BYTES = 1 << 20,
    MAPPED_BYTES = 1 << 20, /* from this size on, a vector has a mapping of its own */
};

/* No huge pages are asked for: in a VM that gives free memory back to its host, they fault in six times as slowly. */
static void *grow_mapping(const struct vector *vector, size_t bytes)
{
    bool mapped = vector->bytes >= MAPPED_BYTES;
    void *items = mapped ? mremap(vector->items, vector->bytes, bytes, MREMAP_MAYMOVE)
                         : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (items == MAP_FAILED)
        g_error("failed to allocate %zu bytes", bytes); /* as g_malloc does */
    if (!mapped && vector->items) {
        memcpy(items, vector->items, vector->bytes);
        g_free(vector->items);
    }
    return items;
}

static void grow(struct vector *vector, size_t least_bytes)
{
    size_t growth = vector->bytes < MAPPED_BYTES ? vector->bytes : vector->bytes / 8;
    size_t bytes = MAX(MAX(least_bytes, vector->bytes + growth), SMALLEST_BYTES);
    if (bytes >= MAPPED_BYTES) {
        bytes = (bytes + MAPPING_STEP_BYTES - 1) / MAPPING_STEP_BYTES * MAPPING_STEP_BYTES;
        vector->items = grow_mapping(vector, bytes);
    } else {
        vector->items = g_realloc(vector->items, bytes);
        memset((uint8_t *)vector->items + vector->bytes, 0, bytes - vector->bytes);
    }
    vector->budget->bytes += bytes - vector->bytes;
    vector->bytes = bytes;
}

/* A mapping's last step of capacity is faulted in with one call, in half the time. Before Linux 5.14 that call fails,
 * and each page faults by itself. */
void vector_reserve(struct vector *vector, size_t capacity)
{
    if (capacity <= vector->capacity && vector->items)
        return;
    size_t bytes = capacity * vector->item_size;
    if (bytes > vector->bytes || !vector->items)
        grow(vector, bytes);
    if (vector->bytes < MAPPED_BYTES) {
        vector->capacity = vector->bytes / vector->item_size;
        return;
    }
    size_t last_step = (bytes - 1) / FAULTED_BYTES * FAULTED_BYTES;
    madvise((uint8_t *)vector->items + last_step, FAULTED_BYTES, MADV_POPULATE_WRITE);
    vector->capacity = (last_step + FAULTED_BYTES) / vector->item_size;
}

void vector_clear(struct vector *vector)
{
    if (vector->bytes >= MAPPED_BYTES)
        munmap(vector->items, vector->bytes);
    else
        g_free(vector->items);
    vector->budget->bytes -= vector->bytes;
    *vector = (struct vector){.item_size = vector->item_size, .budget = vector->budget};
}
