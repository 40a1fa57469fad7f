#include "holders/store/bulk_memory.h"

#include "util/clock.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define REGION_FRESH_NS (50 * MILLISECOND_NS) /* a fork is noticed within this */

enum {
    REGION_PAGES = 256,
    CACHED_REGIONS = 2048,
    MAX_PIECES = 1024, /* IOV_MAX */
};

struct region {
    uint64_t number;
    uint64_t read_ns;
    uint64_t exclusive[REGION_PAGES / 64];
};

struct bulk_memory {
    const struct memory *memory;
    pid_t pid;
    int pagemap;
    unsigned int page_shift;
    uint64_t now_ns;
    size_t count; /* of the pieces that wait for process_vm_readv */
    struct iovec local[MAX_PIECES];
    struct iovec remote[MAX_PIECES];
    struct memory_span *owners[MAX_PIECES];
    struct region regions[CACHED_REGIONS];
};

struct bulk_memory *bulk_memory_new(const struct memory *memory, pid_t pid)
{
    struct bulk_memory *bulk = g_new0(struct bulk_memory, 1);
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", pid);
    bulk->memory = memory;
    bulk->pid = pid;
    bulk->pagemap = pid ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bulk->page_shift = (unsigned int)__builtin_ctzl((unsigned long)sysconf(_SC_PAGESIZE));
    return bulk;
}

void bulk_memory_free(struct bulk_memory *bulk)
{
    if (bulk && bulk->pagemap >= 0)
        close(bulk->pagemap);
    g_free(bulk);
}

static bool is_exclusive(struct bulk_memory *bulk, uint64_t page)
{
    uint64_t number = page / REGION_PAGES;
    struct region *region = &bulk->regions[number % CACHED_REGIONS];
    if (region->number != number || bulk->now_ns - region->read_ns > REGION_FRESH_NS) {
        uint64_t entries[REGION_PAGES];
        *region = (struct region){.number = number, .read_ns = bulk->now_ns};
        if (pread(bulk->pagemap, entries, sizeof(entries), (off_t)(number * sizeof(entries))) == sizeof(entries))
            for (size_t index = 0; index < REGION_PAGES; index++)
                region->exclusive[index / 64] |= (uint64_t)((entries[index] & PAGEMAP_EXCLUSIVE) != 0) << index % 64;
    }
    return region->exclusive[page % REGION_PAGES / 64] >> page % 64 & 1;
}

/* A piece that process_vm_readv refuses, as it does a page that Ruby has protected, gets a second try. */
static void read_pieces(struct bulk_memory *bulk)
{
    for (size_t next = 0; next < bulk->count; next++) {
        size_t left = bulk->count - next;
        ssize_t got = process_vm_readv(bulk->pid, bulk->local + next, left, bulk->remote + next, left, 0);
        for (; next < bulk->count && got >= (ssize_t)bulk->local[next].iov_len; next++)
            got -= (ssize_t)bulk->local[next].iov_len;
        if (next < bulk->count && !memory_read(bulk->memory, (uint64_t)bulk->remote[next].iov_base,
                                               bulk->local[next].iov_base, bulk->local[next].iov_len))
            bulk->owners[next]->read = false;
    }
    bulk->count = 0;
}

static void add_span(struct bulk_memory *bulk, struct memory_span *span)
{
    uint64_t end = span->address + span->size;
    span->read = end >= span->address && end <= INT64_MAX;
    for (uint64_t start = span->address; start < end && span->read;) {
        uint64_t page = start >> bulk->page_shift;
        bool exclusive = is_exclusive(bulk, page);
        do
            page++;
        while (page << bulk->page_shift < end && is_exclusive(bulk, page) == exclusive);
        size_t size = MIN(page << bulk->page_shift, end) - start;
        uint8_t *buffer = (uint8_t *)span->buffer + (start - span->address);
        if (exclusive) {
            bulk->local[bulk->count] = (struct iovec){buffer, size};
            bulk->remote[bulk->count] = (struct iovec){GSIZE_TO_POINTER(start), size};
            bulk->owners[bulk->count++] = span;
        } else {
            span->read = memory_read(bulk->memory, start, buffer, size);
        }
        if (bulk->count == MAX_PIECES)
            read_pieces(bulk);
        start += size;
    }
}

void bulk_memory_read(struct bulk_memory *bulk, struct memory_span *spans, size_t count)
{
    bulk->now_ns = monotonic_ns();
    for (struct memory_span *span = spans; span < spans + count; span++) {
        if (bulk->pagemap >= 0)
            add_span(bulk, span);
        else
            span->read = memory_read(bulk->memory, span->address, span->buffer, span->size);
    }
    read_pieces(bulk);
}
