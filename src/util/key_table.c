#include "util/key_table.h"

#include <glib.h>

enum {
    FIRST_SLOTS = 16
};

static void grow(struct key_table *table)
{
    size_t slots = table->slots ? 2 * (table->mask + 1) : FIRST_SLOTS;
    struct key_table grown = {g_new0(struct key_slot, slots), slots - 1, table->count};
    for (size_t at = 0; table->slots && at <= table->mask; at++)
        if (table->slots[at].value)
            *key_table_slot(&grown, table->slots[at].key) = table->slots[at];
    g_free(table->slots);
    *table = grown;
}

void key_table_set(struct key_table *table, uint64_t key, void *value)
{
    if (3 * table->count >= 2 * table->mask)
        grow(table);
    struct key_slot *slot = key_table_slot(table, key);
    table->count += !slot->value;
    *slot = (struct key_slot){key, value};
}

void key_table_clear(struct key_table *table)
{
    g_free(table->slots);
    *table = (struct key_table){0};
}
