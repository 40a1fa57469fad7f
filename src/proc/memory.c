#include "proc/memory.h"

#include "proc/procfs.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096, /* the smallest that a kernel uses */
    CACHED_PAGES = 64,
};

struct page_cache {
    struct memory memory; /* first, so that a pointer to it is one to the cache */
    const struct memory *source;
    uint64_t starts[CACHED_PAGES]; /* of the pages that were last read from; 0 for none */
    bool copied[CACHED_PAGES];
    uint8_t pages[CACHED_PAGES][PAGE_BYTES];
};

static bool read_process(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return address <= INT64_MAX && pread(memory->fd, buffer, size, (off_t)address) == (ssize_t)size;
}

struct memory memory_of_descriptor(int fd)
{
    return (struct memory){.read = read_process, .fd = fd};
}

struct memory *memory_open(pid_t pid, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        procfs_fail(pid, error);
        return NULL;
    }
    struct memory *memory = g_new(struct memory, 1);
    *memory = memory_of_descriptor(fd);
    return memory;
}

static bool read_cached(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    struct page_cache *cache = (struct page_cache *)memory;
    uint64_t offset = address % PAGE_BYTES;
    uint64_t start = address - offset;
    size_t place = address / PAGE_BYTES % CACHED_PAGES;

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

struct memory *memory_cached(const struct memory *source)
{
    struct page_cache *cache = g_new(struct page_cache, 1);
    memset(cache, 0, offsetof(struct page_cache, pages)); /* most of those are never touched */
    cache->memory = (struct memory){.read = read_cached, .fd = -1};
    cache->source = source;
    return &cache->memory;
}

void memory_close(struct memory *memory)
{
    if (memory && memory->fd >= 0)
        close(memory->fd);
    g_free(memory);
}

uint64_t memory_word(const struct memory *memory, uint64_t address)
{
    uint64_t word;
    return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_string(const struct memory *memory, uint64_t address, char *buffer, size_t capacity)
{
    /* A page at a time, since the next one may not be mapped. */
    for (size_t filled = 0; filled < capacity;) {
        size_t size = MIN(capacity - filled, PAGE_BYTES - (address + filled) % PAGE_BYTES);
        if (!memory_read(memory, address + filled, buffer + filled, size))
            return false;
        if (memchr(buffer + filled, '\0', size))
            return true;
        filled += size;
    }
    return false;
}
