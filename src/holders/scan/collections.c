/* Arrays, hashes, structs and Ruby 4.0's sets. */
#include "holders/scan/scanner.h"
#include "walk/objects/tables.h"

/* The elements of a shared array are its root's. */
void scan_array(struct scanner *scanner, const struct object *array)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t label = label_of(VIA_ELEMENT, 0);
    if (array->flags & layout->array_is_embedded)
        refer_to_words(scanner, label, array->address + layout->array_embedded,
                       (array->flags & layout->array_length_mask) >> (layout->array_length_shift % 64));
    else if (!(array->flags & layout->flag_shared))
        refer_to_words(scanner, label, buffer_at(scanner, array->address + layout->array_pointer),
                       slot_word(array, layout->array_length));
}

static void take_pair(struct scanner *scanner, enum step step, uint64_t key, uint64_t value)
{
    refer_as(scanner, step, value);
    if (is_pointer(key))
        vector_push(&scanner->keys, graph_node_at(scanner->graph, key));
}

/* The keys follow all the values, so that each takes one label. */
void scan_hash(struct scanner *scanner, const struct object *hash)
{
    each_in_hash(scanner, hash->address, VIA_ELEMENT, take_pair);
    struct vector *keys = &scanner->keys;
    for (size_t index = 0; index < keys->length; index++)
        refer_to_node(scanner, label_of(VIA_KEY, 0), VECTOR_AT(*keys, uint32_t, index));
    if (keys->length > LONG_RUN)
        vector_clear(keys);
    keys->length = 0;
    refer_as(scanner, VIA_DEFAULT, slot_word(hash, scanner->layout->hash_default));
}

void scan_struct(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t mask = layout->struct_length_mask;
    struct run run =
        object->flags & mask
            ? run_of(object->address + layout->struct_embedded, (object->flags & mask) >> __builtin_ctz(mask), WORD)
            : run_of(slot_word(object, layout->struct_pointer), slot_word(object, layout->struct_length), WORD);
    if (!(object->flags & mask))
        buffer_at(scanner, object->address + layout->struct_pointer);
    for (uint64_t member = 0; run_next(scanner, &run);)
        for (size_t index = 0; index < run.count; index++)
            refer(scanner, member_label(object->kind, member++), run_word(&run, index, 0));
}

/* An entry is like an st_table's, without the value. */
void scan_set(struct scanner *scanner, uint64_t table)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t start = member_at(scanner, table, layout->set_start);
    uint64_t bound = member_at(scanner, table, layout->set_bound);
    if (bound <= start)
        return;
    uint64_t first = buffer_at(scanner, table + layout->set_entries) + start * layout->set_entry_size;
    for (struct run run = run_of(first, bound - start, layout->set_entry_size); run_next(scanner, &run);)
        for (size_t index = 0; index < run.count; index++)
            if (run_word(&run, index, layout->table_entry_hash) != DELETED_ENTRY_HASH)
                refer_as(scanner, VIA_ELEMENT, run_word(&run, index, layout->table_entry_key));
}
