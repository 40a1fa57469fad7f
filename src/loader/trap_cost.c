/* Measures what a uprobe's trap costs on this host, which no BPF program can time, by probing two of our own
 * instructions. It depends on the CPU, its mitigations and the hypervisor: a single step leaves a virtual machine. */
#include "loader/internal.h"
#include "proc/maps.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <fcntl.h>
#include <stdlib.h>

#ifdef __x86_64__
#define EMULATED_CODE "1: jmp 2f\n2: lea 1b(%%rip), %0"
#define STEPPED_CODE "1: bswap %0\nlea 1b(%%rip), %0"
#else
#define EMULATED_CODE "1: b 2f\n2: adr %0, 1b"
#define STEPPED_CODE "1: rev %0, %0\nadr %0, 1b"
#endif

enum {
    TIMED_TRAPS = 9,
    /* A trap in a working process finds the caches and predictors cold, and leaves them so. That adds this many times
     * the cost of an emulated trap in a loop. */
    COLD_TRAPS = 2,
};

/* Runs an instruction of that kind, and gives its address. */
static __attribute__((noinline)) uintptr_t run_instruction(enum trap_kind kind)
{
    uintptr_t address;
    if (kind == TRAP_EMULATED)
        __asm__ volatile(EMULATED_CODE : "=r"(address));
    else
        __asm__ volatile(STEPPED_CODE : "=r"(address));
    return address;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint32_t median_ns(enum trap_kind kind)
{
    uint64_t times_ns[TIMED_TRAPS];
    for (size_t index = 0; index < TIMED_TRAPS; index++) {
        uint64_t started_ns = monotonic_ns();
        run_instruction(kind);
        times_ns[index] = monotonic_ns() - started_ns;
    }
    qsort(times_ns, TIMED_TRAPS, sizeof(*times_ns), compare_times);
    return (uint32_t)MIN(times_ns[TIMED_TRAPS / 2], MILLISECOND_NS);
}

static struct uprobes *probe_self(struct loader *loader)
{
    g_autoptr(Maps) maps = maps_read(getpid(), NULL);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (enum trap_kind kind = 0; kind < TRAP_KINDS; kind++) {
        uint64_t address = run_instruction(kind);
        const struct mapping *mapping = maps ? maps_find(maps, address) : NULL;
        if (!mapping)
            return NULL;
        uint64_t offset = address - mapping->start + mapping->offset;
        g_array_append_val(offsets, offset);
    }
    g_auto(descriptor) file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    enum uprobe_program program = loader->settings.allocations ? UPROBE_HEAP : UPROBE_GC_FLAG;
    return file < 0 ? NULL : loader_attach(loader, program, getpid(), file, offsets);
}

const struct probe_costs *loader_measure_traps(struct loader *loader)
{
    struct probe_costs *costs = &loader_state(loader)->costs;
    if (loader->has_timed_traps || !loader_can_attach(loader))
        return costs;
    loader->has_timed_traps = true;
    /* They stay until the end, since on older kernels a removal holds up the targets' attachments. */
    loader->own_uprobes = probe_self(loader);
    if (loader->own_uprobes) {
        uint32_t emulated_ns = median_ns(TRAP_EMULATED);
        costs->cold_ns = COLD_TRAPS * emulated_ns;
        costs->trap_ns[TRAP_EMULATED] = emulated_ns + costs->cold_ns;
        costs->trap_ns[TRAP_STEPPED] = median_ns(TRAP_STEPPED) + costs->cold_ns;
    }
    return costs;
}
