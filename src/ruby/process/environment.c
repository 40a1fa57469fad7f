/* Reads libc's `environ`, since a long title wipes /proc/PID/environ and ENV[]= never shows there. */
#include "ruby/process/process.h"

#include "proc/procfs.h"
#include "util/text.h"

#include <string.h>

#define STAMP_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum {
    MAX_VARIABLES = 32 * 1024, /* Kubernetes sets seven for each service in the namespace */
    MAX_ENTRY_BYTES = 4096,
};

/* The list that libc's `environ` points to. A program has the variable itself, and a library a slot for its address. */
static uint64_t list_of(const struct ruby_process *process, const struct memory *memory)
{
    const struct ruby_identity *identity = &ruby_process_binary(process)->identity;
    uint64_t bias = ruby_process_bias(process);
    if (identity->environ_slot)
        return memory_word(memory, memory_word(memory, bias + identity->environ_slot));
    return identity->environ_variable ? memory_word(memory, bias + identity->environ_variable) : 0;
}

static void keep_if_wanted(GHashTable *values, const char *const *names, const char *entry)
{
    for (const char *const *name = names; *name; name++) {
        size_t length = strlen(*name);
        if (strncmp(entry, *name, length) == 0 && entry[length] == '=' && !g_hash_table_contains(values, *name))
            g_hash_table_insert(values, (gpointer)*name,
                                text_from_bytes(entry + length + 1, strlen(entry + length + 1)));
    }
}

static uint64_t entry_at(const struct memory *memory, uint64_t list, uint64_t index)
{
    return list && index < MAX_VARIABLES ? memory_word(memory, list + index * sizeof(uint64_t)) : 0;
}

/* libc gives a variable a new string whenever it is set, so the addresses alone show a change. */
static uint64_t stamp_of(const struct memory *memory, uint64_t list)
{
    uint64_t stamp = 1;
    for (uint64_t index = 0, address; (address = entry_at(memory, list, index)); index++)
        stamp = (stamp ^ address) * STAMP_MULTIPLIER;
    return stamp;
}

GHashTable *ruby_process_variables(const struct ruby_process *process, const char *const *names, uint64_t *stamp)
{
    g_autoptr(Memory) live = memory_open(ruby_process_pid(process), NULL);
    if (!live)
        return NULL;
    g_autoptr(Memory) memory = memory_cached(live);
    g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);

    uint64_t list = list_of(process, memory);
    uint64_t present = stamp_of(memory, list);
    if (present == *stamp)
        return NULL;
    for (uint64_t index = 0, address; (address = entry_at(memory, list, index)); index++) {
        char entry[MAX_ENTRY_BYTES];
        if (memory_string(memory, address, entry, sizeof(entry)))
            keep_if_wanted(values, names, entry);
    }
    for (const char *const *name = names; !list && *name; name++) {
        char *value = procfs_variable(ruby_process_pid(process), *name);
        if (value)
            g_hash_table_insert(values, (gpointer)*name, value);
    }
    /* If it ended meanwhile, what is missing may only have been unreadable. */
    if (!memory_word(live, ruby_process_bias(process) + ruby_process_binary(process)->build.globals.vm_pointer))
        return NULL;
    *stamp = present;
    return g_steal_pointer(&values);
}
