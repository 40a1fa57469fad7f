/* What backs each page of a process, from /proc/PID/pagemap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum page_backing {
    PAGE_ABSENT,
    PAGE_OF_FILE, /* or of shared memory */
    PAGE_SHARED,  /* anonymous, and a relative's too; or the kernel's page of zeros */
    PAGE_OWN,     /* anonymous and this process's alone; or in swap */
};

/* A descriptor, or -1 and errno. It stays with the program that the process ran when it was opened. */
int pagemap_open(pid_t pid);

/* Gives an enum page_backing for each page. False once that program has ended. */
bool pagemap_read(int pagemap, uint64_t first_page, size_t count, uint8_t *backings);

/* Whether the kernel unmaps pages from time to time, to see which node touches them. */
bool pagemap_has_numa_faults(void);
