#include "proc/memory.h"

#include "proc/procfs.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    SMALLEST_PAGE = 4096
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

void memory_close(struct memory *memory)
{
    if (!memory)
        return;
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
        size_t size = MIN(capacity - filled, SMALLEST_PAGE - (address + filled) % SMALLEST_PAGE);
        if (!memory_read(memory, address + filled, buffer + filled, size))
            return false;
        if (memchr(buffer + filled, '\0', size))
            return true;
        filled += size;
    }
    return false;
}
