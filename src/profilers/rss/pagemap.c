#include "profilers/rss/pagemap.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#define BIT_EXCLUSIVE (UINT64_C(1) << 56)
#define BIT_FILE (UINT64_C(1) << 61)
#define BIT_SWAPPED (UINT64_C(1) << 62)
#define BIT_PRESENT (UINT64_C(1) << 63)

enum {
    BATCH_PAGES = 512 /* the kernel holds the process's mmap lock for this many at a time */
};

int pagemap_open(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static enum page_backing backing_of(uint64_t entry)
{
    if (!(entry & (BIT_PRESENT | BIT_SWAPPED)))
        return PAGE_ABSENT;
    return entry & BIT_FILE ? PAGE_OF_FILE : entry & (BIT_EXCLUSIVE | BIT_SWAPPED) ? PAGE_OWN : PAGE_SHARED;
}

bool pagemap_read(int pagemap, uint64_t first_page, size_t count, uint8_t *backings)
{
    uint64_t entries[BATCH_PAGES];
    for (size_t done = 0; done < count; done += BATCH_PAGES) {
        size_t batch = MIN(count - done, BATCH_PAGES);
        ssize_t bytes =
            pread(pagemap, entries, batch * sizeof(*entries), (off_t)((first_page + done) * sizeof(*entries)));
        /* A read also stops short at the end of the address space, where a wild pointer may have faulted. */
        if (bytes < 0 || (bytes == 0 && pread(pagemap, entries, sizeof(*entries), 0) <= 0))
            return false;
        for (size_t index = 0; index < batch; index++)
            backings[done + index] = (uint8_t)backing_of(index < (size_t)bytes / sizeof(*entries) ? entries[index] : 0);
    }
    return true;
}

bool pagemap_has_numa_faults(void)
{
    g_autofree char *mode = NULL;
    return g_file_get_contents("/proc/sys/kernel/numa_balancing", &mode, NULL, NULL) && mode[0] != '0';
}
