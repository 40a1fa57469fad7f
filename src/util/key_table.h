/* From 64-bit keys to pointers. It is cold at each use, and a lookup touches one cache line, where a GHashTable
 * takes three. All zeros is an empty table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct key_slot {
    uint64_t key;
    void *value; /* NULL if it is free */
};

struct key_table {
    struct key_slot *slots; /* probed in order */
    size_t mask;
    size_t count;
};

void key_table_set(struct key_table *table, uint64_t key, void *value); /* which is not NULL */
void key_table_clear(struct key_table *table);

static inline size_t key_table_home(const struct key_table *table, uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> 32 & table->mask;
}

static inline void key_table_prefetch(const struct key_table *table, uint64_t key)
{
    if (table->slots)
        __builtin_prefetch(&table->slots[key_table_home(table, key)]);
}

/* The key's slot, or the free one that it would take. The table must have slots. */
static inline struct key_slot *key_table_slot(const struct key_table *table, uint64_t key)
{
    size_t at = key_table_home(table, key);
    while (table->slots[at].key != key && table->slots[at].value)
        at = (at + 1) & table->mask;
    return &table->slots[at];
}

static inline void *key_table_get(const struct key_table *table, uint64_t key)
{
    return table->slots ? key_table_slot(table, key)->value : NULL;
}
