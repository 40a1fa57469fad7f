/* A malloc with no branch for large requests, as musl's has none that is known. */
#include <stddef.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *malloc(size_t size);
void *realloc(void *block, size_t size);

void *malloc(size_t size)
{
    return glibc_malloc(size);
}

void *realloc(void *block, size_t size)
{
    return glibc_realloc(block, size);
}
