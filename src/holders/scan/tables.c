/* Going through C arrays, st_tables, rb_id_tables and hashes. */
#include "walk/objects/tables.h"
#include "holders/scan/scanner.h"
#include "walk/objects/known_names.h"

enum {
    ENTRIES_AT_ONCE = 2048, /* copied out of a view, which the next read would end */
    SMALL_HASH_PAIR_BYTES = 2 * WORD,
};

struct entry {
    uint64_t key;
    uint64_t value;
};

void refer_to_words(struct scanner *scanner, uint32_t label, uint64_t address, uint64_t count)
{
    for (struct run run = run_of(address, count, WORD); run_next(scanner, &run);)
        for (size_t index = 0; index < run.count; index++)
            refer(scanner, label, run_word(&run, index, 0));
}

void refer_to_struct(struct scanner *scanner, enum step step, uint64_t address, uint32_t size)
{
    if (layout_has(size))
        refer_to_words(scanner, label_of(step, 0), address, size / WORD);
}

static void take_all(struct scanner *scanner, const struct entry *entries, size_t count, enum step step,
                     entry_taker take)
{
    for (size_t index = 0; index < count; index++)
        take(scanner, step, entries[index].key, entries[index].value);
}

void each_in_table(struct scanner *scanner, uint64_t table, enum step step, entry_taker take)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t start = member_at(scanner, table, layout->table_start);
    uint64_t bound = member_at(scanner, table, layout->table_bound);
    if (bound <= start)
        return;
    uint64_t first = buffer_at(scanner, table + layout->table_entries) + start * layout->table_entry_size;
    struct entry entries[ENTRIES_AT_ONCE];
    for (struct run run = run_of(first, bound - start, layout->table_entry_size);
         run_next_at_most(scanner, &run, ENTRIES_AT_ONCE);) {
        size_t count = 0;
        for (size_t index = 0; index < run.count; index++)
            if (run_word(&run, index, layout->table_entry_hash) != DELETED_ENTRY_HASH)
                entries[count++] = (struct entry){run_word(&run, index, layout->table_entry_key),
                                                  run_word(&run, index, layout->table_entry_value)};
        take_all(scanner, entries, count, step, take);
    }
}

void each_in_id_table(struct scanner *scanner, uint64_t table, enum step step, entry_taker take)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t capacity = count_at(scanner, table, layout->id_table_capacity);
    if (capacity == 0)
        return;
    struct entry entries[ENTRIES_AT_ONCE];
    for (struct run run =
             run_of(buffer_at(scanner, table + layout->id_table_items), capacity, layout->id_table_item_size);
         run_next_at_most(scanner, &run, ENTRIES_AT_ONCE);) {
        size_t count = 0;
        for (size_t index = 0; index < run.count; index++)
            if ((uint32_t)run_word(&run, index, 0))
                entries[count++] = (struct entry){(uint32_t)run_word(&run, index, 0),
                                                  run_word(&run, index, layout->id_table_item_value)};
        take_all(scanner, entries, count, step, take);
    }
}

/* With no pointer to a table, the slot holds all of a small one or the head of a large one. */
void each_in_hash(struct scanner *scanner, uint64_t hash, enum step step, entry_taker take)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t flags = flags_of(scanner->walk, hash);
    if (!has_type(layout, flags, layout->type_hash))
        return;
    uint64_t table =
        layout_has(layout->hash_table) ? buffer_at(scanner, hash + layout->hash_table) : hash + layout->hash_size;
    if (flags & layout->hash_is_large) {
        each_in_table(scanner, table, step, take);
        return;
    }
    struct entry entries[ENTRIES_AT_ONCE];
    uint64_t bound = (flags & layout->hash_small_bound_mask) >> (layout->hash_small_bound_shift % 64);
    struct run run = run_of(table + layout->hash_small_pairs, bound, SMALL_HASH_PAIR_BYTES);
    if (table && run_next_at_most(scanner, &run, ENTRIES_AT_ONCE)) {
        memcpy(entries, run.items, run.count * sizeof(*entries));
        take_all(scanner, entries, run.count, step, take);
    }
}

void take_value(struct scanner *scanner, enum step step, G_GNUC_UNUSED uint64_t key, uint64_t value)
{
    refer_as(scanner, step, value);
}

void take_by_serial(struct scanner *scanner, enum step step, uint64_t serial, uint64_t value)
{
    refer(scanner, label_of(step, serial), value);
}

void take_by_id(struct scanner *scanner, enum step step, uint64_t id, uint64_t value)
{
    refer(scanner, label_of(step, serial_of_id(scanner->layout, id)), value);
}

void take_by_symbol(struct scanner *scanner, enum step step, uint64_t symbol, uint64_t value)
{
    refer(scanner, label_of(step, serial_of_any_symbol(scanner->walk, symbol)), value);
}

uint64_t serial_of_any_symbol(struct walk *walk, uint64_t symbol)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!is_pointer(symbol))
        return is_static_symbol(layout, symbol) ? serial_of_symbol(layout, symbol) : 0;
    bool is_symbol = has_type(layout, flags_of(walk, symbol), layout->type_symbol);
    return is_symbol ? serial_of_id(layout, peek(walk, symbol + layout->symbol_id)) : 0;
}
