#include "holders/store/blocks.h"

#include <string.h>

static uint8_t *copy_at(const struct blocks *blocks, size_t place)
{
    return (uint8_t *)blocks->copies.items + place * BLOCK_BYTES;
}

bool blocks_read_now(struct blocks *blocks, uint64_t address, void *buffer, size_t size)
{
    struct memory_span span = {address, buffer, size, false};
    bulk_memory_read(blocks->bulk, &span, 1);
    return span.read;
}

/* Neighbours are read as one span, and one by one only if that fails. */
void blocks_fetch(struct blocks *blocks)
{
    struct memory_span spans[MAX_BLOCKS];
    size_t count = 0;
    for (size_t place = blocks->fetched; place < blocks->count; place++) {
        if (count > 0 && spans[count - 1].address + spans[count - 1].size == blocks->addresses[place])
            spans[count - 1].size += BLOCK_BYTES;
        else
            spans[count++] = (struct memory_span){blocks->addresses[place], copy_at(blocks, place), BLOCK_BYTES, false};
    }
    bulk_memory_read(blocks->bulk, spans, count);
    for (const struct memory_span *span = spans; span < spans + count; span++)
        for (size_t offset = 0; offset < span->size; offset += BLOCK_BYTES, blocks->fetched++)
            blocks->readable[blocks->fetched] =
                span->read ||
                (span->size > BLOCK_BYTES &&
                 blocks_read_now(blocks, span->address + offset, copy_at(blocks, blocks->fetched), BLOCK_BYTES));
}

void blocks_forget(struct blocks *blocks)
{
    number_map_empty(&blocks->numbers);
    blocks->count = blocks->fetched = 0;
}

/* There must be room for another block. */
static const uint8_t *block_at(struct blocks *blocks, uint64_t start)
{
    uint32_t number = number_map_get(&blocks->numbers, start);
    if (!number) {
        blocks->addresses[blocks->count++] = start;
        number = (uint32_t)blocks->count;
        number_map_set(&blocks->numbers, start, number);
    }
    if (number > blocks->fetched && blocks->blocking)
        blocks_fetch(blocks);
    blocks->missed |= number > blocks->fetched;
    return number <= blocks->fetched && blocks->readable[number - 1] ? copy_at(blocks, number - 1) : NULL;
}

const uint8_t *blocks_view_unknown(struct blocks *blocks, uint64_t address, size_t size)
{
    if (address < BLOCK_BYTES || size > MAX_VIEW_BYTES)
        return NULL;

    uint8_t *view = copy_at(blocks, MAX_BLOCKS);
    bool is_full = blocks->count + MAX_COPIED_BYTES / BLOCK_BYTES >= MAX_BLOCKS;
    if (size > MAX_COPIED_BYTES || is_full)
        return !blocks->missed && blocks_read_now(blocks, address, view, size) ? view : NULL;

    bool whole = true;
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = (address + done) % BLOCK_BYTES;
        part = MIN(size - done, BLOCK_BYTES - offset);
        const uint8_t *block = block_at(blocks, address + done - offset);
        if (block && part == size)
            return block + offset;
        if (block)
            memcpy(view + done, block + offset, part);
        whole = whole && block;
    }
    return whole ? view : NULL;
}

static bool read_copies(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const uint8_t *view = blocks_view((struct blocks *)memory, address, size);
    if (view)
        memcpy(buffer, view, size);
    return view != NULL;
}

struct blocks *blocks_new(const struct memory *memory, pid_t pid, struct read_budget *budget)
{
    struct blocks *blocks = g_new0(struct blocks, 1);
    blocks->memory = (struct memory){.read = read_copies, .fd = -1};
    blocks->blocking = true;
    blocks->bulk = bulk_memory_new(memory, pid);
    blocks->numbers = number_map_new(budget);
    blocks->copies = VECTOR_OF(uint8_t, budget);
    vector_add(&blocks->copies, (size_t)MAX_BLOCKS * BLOCK_BYTES + MAX_VIEW_BYTES);
    return blocks;
}

void blocks_free(struct blocks *blocks)
{
    bulk_memory_free(blocks->bulk);
    number_map_clear(&blocks->numbers);
    vector_clear(&blocks->copies);
    g_free(blocks);
}
