/* Reports the DD_* and OTEL_* variables that a process sets, since a short job may be gone before user space looks. */
#include "core/identity.h"
#include "core/tasks.h"
#include "shared/identity.h"

enum {
    ENTRIES_A_BATCH = 32,
    MAX_BATCHES = 32,    /* a longer environment is left to user space */
    STAMPED_BYTES = 128, /* of the list, in one read */
    MAX_STAMPED_READS = sizeof(uint64_t) * MAX_BATCHES * ENTRIES_A_BATCH / STAMPED_BYTES + 1,
    AGE_DIVISOR = 32, /* a sample looks again after this part of the process's age */
};

#define STAMP_MULTIPLIER 0x9e3779b97f4a7c15ULL
#define LAST_BATCH 1ULL

uint32_t reports_environment = 0;

uint64_t environment_stamp_batch(uint64_t list);
int environment_send_entry(uint32_t pid, uint64_t address);
int environment_send_batch(uint32_t pid, uint64_t list);

/* libc gives a variable a new string whenever it is set, so the addresses alone show a change. This takes them up to
 * the next multiple of STAMPED_BYTES, so that its one read stays in a page. */
__noinline uint64_t environment_stamp_batch(uint64_t list)
{
    uint64_t addresses[STAMPED_BYTES / sizeof(uint64_t)];
    bpf_probe_read_user(addresses, sizeof(addresses), (const void *)(list - list % STAMPED_BYTES));
    uint64_t stamp = 0;
    for (uint32_t index = 0; index < STAMPED_BYTES / sizeof(uint64_t); index++) {
        if (index < list % STAMPED_BYTES / sizeof(uint64_t))
            continue;
        if (!addresses[index])
            return stamp | LAST_BATCH;
        stamp = (stamp ^ addresses[index]) * STAMP_MULTIPLIER;
    }
    return stamp & ~LAST_BATCH;
}

__noinline int environment_send_entry(uint32_t pid, uint64_t address)
{
    char name[4] = {0};
    bpf_probe_read_user(name, sizeof(name), (const void *)address);
    bool wanted = (name[0] == 'D' && name[1] == 'D' && name[2] == '_') ||
                  (name[0] == 'O' && name[1] == 'T' && name[2] == 'E' && name[3] == 'L');
    return wanted && identity_report_variable(pid, address);
}

/* Gives 0 at the end of the list. */
__noinline int environment_send_batch(uint32_t pid, uint64_t list)
{
    for (uint32_t index = 0; index < ENTRIES_A_BATCH; index++) {
        uint64_t address = user_word(list + index * sizeof(uint64_t));
        if (!address)
            return 0;
        environment_send_entry(pid, address);
    }
    return 1;
}

__noinline int environment_report(uint32_t pid, uint64_t now_ns)
{
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry || entry->state != PROCESS_RUBY)
        return 0;
    entry->notes.environment_until_ns = now_ns + (now_ns - entry->image.born_ns) / AGE_DIVISOR;
    uint32_t index = entry->build;
    const struct ruby_build *build = bpf_map_lookup_elem(&builds, &index);
    if (!build)
        return 0;
    uint64_t list = user_word(build->globals.environ_slot       ? user_word(entry->bias + build->globals.environ_slot)
                              : build->globals.environ_variable ? entry->bias + build->globals.environ_variable
                                                                : 0);
    uint64_t stamp = 0, next = list;
    for (uint64_t batch = 0; list && batch < MAX_STAMPED_READS; batch++) {
        OPAQUE(batch); /* or the compiler counts from -1, and Linux 7.3 verifies the whole program twice */
        uint64_t part = environment_stamp_batch(next);
        next = (next | (STAMPED_BYTES - 1)) + 1;
        stamp = (stamp ^ part) * STAMP_MULTIPLIER;
        if (part & LAST_BATCH)
            break;
    }
    if (!list || stamp == entry->notes.environment_stamp)
        return 0;
    entry->notes.environment_stamp = stamp;
    for (uint32_t batch = 0; batch < MAX_BATCHES; batch++)
        if (!environment_send_batch(pid, list + sizeof(uint64_t) * ENTRIES_A_BATCH * batch))
            break;
    return 0;
}
