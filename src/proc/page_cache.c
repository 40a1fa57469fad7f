#include "proc/page_cache.h"

#include <string.h>

enum {
    PAGE_BYTES = 4096,
    PAGES = 64,
};

struct page_cache {
    struct memory memory; /* first, so that a pointer to it is one to the cache */
    const struct memory *source;
    uint64_t starts[PAGES]; /* of the pages that were last read from; 0 for none */
    bool copied[PAGES];
    uint8_t pages[PAGES][PAGE_BYTES];
};

static bool read_cached(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    struct page_cache *cache = (struct page_cache *)memory;
    uint64_t offset = address % PAGE_BYTES;
    uint64_t start = address - offset;
    size_t place = address / PAGE_BYTES % PAGES;

    /* Many pages are read only once, or are not there at all, so one is copied at its second read. */
    bool again = start != 0 && cache->starts[place] == start && size <= PAGE_BYTES - offset;
    if (again && !cache->copied[place])
        cache->copied[place] = memory_read(cache->source, start, cache->pages[place], PAGE_BYTES);
    if (again && cache->copied[place]) {
        memcpy(buffer, &cache->pages[place][offset], size);
        return true;
    }
    if (!memory_read(cache->source, address, buffer, size))
        return false;
    cache->starts[place] = start;
    cache->copied[place] = false;
    return true;
}

struct page_cache *page_cache_new(const struct memory *source)
{
    struct page_cache *cache = g_new(struct page_cache, 1);
    memset(cache, 0, offsetof(struct page_cache, pages)); /* most of those are never touched */
    cache->memory = (struct memory){.read = read_cached, .fd = -1};
    cache->source = source;
    return cache;
}

const struct memory *page_cache_memory(const struct page_cache *cache)
{
    return &cache->memory;
}
