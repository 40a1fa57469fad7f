/* Ruby's hash table, the st_table. */
#pragma once

#include "walk/reading.h"

#define DELETED_ENTRY_HASH UINT64_MAX

enum {
    MAX_POWER_WITHOUT_BINS = 4
};

/* Copies its struct as far as the pointer to its entries, which comes after their bounds. */
WALK_INLINE void load_table(struct walk *walk, uint64_t table)
{
    read_at_most(walk, table, walk->table_copy, walk->build.layout.table_entries + WORD, WALK_TABLE_BYTES);
}

WALK_INLINE uint64_t table_word(const struct walk *walk, uint32_t offset)
{
    return word_in(walk->table_copy, offset, WALK_TABLE_BYTES);
}

/* Its three powers of two share a word. */
WALK_INLINE uint64_t table_powers(struct walk *walk, uint64_t table)
{
    return peek(walk, table + (uint64_t)(walk->build.layout.table_entry_power / 64) * WORD);
}

WALK_INLINE uint64_t power_in(uint64_t powers, uint32_t bit)
{
    return (uint8_t)(powers >> (bit % 64));
}

/* 0 if it has none. From Ruby 4.1 they follow the entries. */
WALK_INLINE uint64_t table_bins(struct walk *walk, uint64_t table, uint64_t powers)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (layout_has(layout->table_bins))
        return peek(walk, table + layout->table_bins);
    uint64_t entry_power = power_in(powers, layout->table_entry_power);
    return entry_power > MAX_POWER_WITHOUT_BINS
               ? peek(walk, table + layout->table_entries) + ((uint64_t)layout->table_entry_size << entry_power % 64)
               : 0;
}
