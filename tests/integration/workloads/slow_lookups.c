/* For LD_PRELOAD into the profiler: whatever it reads from a BPF map is 15 ms old by the time that it has it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

int bpf_map_lookup_elem(int map, const void *key, void *value);

int bpf_map_lookup_elem(int map, const void *key, void *value)
{
    int (*lookup)(int, const void *, void *) = (int (*)(int, const void *, void *))dlsym(RTLD_NEXT, __func__);
    int result = lookup(map, key, value);
    int cause = errno;
    usleep(15000);
    errno = cause;
    return result;
}
