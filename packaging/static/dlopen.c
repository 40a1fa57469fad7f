/* A static program that loads one of the host's libraries gets the host's glibc beside its own, and crashes unless they
 * are one version. So nothing is loaded: no NSS module or character set for glibc, no debuginfod client for libdw, and
 * no provider for OpenSSL. Each takes that for a library that is not installed. The NSS services `files` and `dns` are
 * part of glibc itself. */
#include <stddef.h>

void *refuse_dlopen(const char *name, int flags) __asm__("__wrap_dlopen");
void *refuse_glibcs_dlopen(const char *name, int flags) __asm__("__wrap___libc_dlopen_mode")
    __attribute__((alias("__wrap_dlopen")));

void *refuse_dlopen(const char *name, int flags)
{
    (void)name;
    (void)flags;
    return NULL;
}
