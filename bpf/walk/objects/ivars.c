/* See ivars.h. An object's ivars are an array, whose order is in its shape or, before shapes, in a table of its class.
 * Where a name stands in that order is remembered, so that reading an ivar takes two or three reads. */
#include "walk/objects/ivars.h"

#include "walk/neighbours.h"
#include "walk/objects/shapes.h"
#include "walk/objects/slot.h"
#include "walk/objects/tables.h"

enum {
    MAX_READS = 20 * 1000, /* for one sample, whose searches nest */
    PLACE_ABSENT = 1,
    PLACE_FIRST = 2, /* plus the index */
    CACHED_PLACE = 0x706c6163,
};

enum names_kind {
    NAMES_OF_SHAPE,
    NAMES_OF_TABLE,
    NAMES_OF_ID_TABLE,
};

uint64_t walk_fields_of(walk_ref ref, uint64_t object);

WALK_STEP int walk_open_id_table(walk_ref ref, uint64_t table)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    walk->names.kind = NAMES_OF_ID_TABLE;
    walk->names.items = peek(walk, table + id_table_items(layout));
    walk->names.next = 0;
    walk->names.end = peek32(walk, table + layout->id_table_capacity);
    return 1;
}

WALK_INLINE void open_table(struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->names.kind = NAMES_OF_TABLE;
    walk->names.items = peek(walk, table + layout->table_entries);
    walk->names.next = peek(walk, table + layout->table_start);
    walk->names.end = peek(walk, table + layout->table_bound);
}

WALK_INLINE void open_shape(struct walk *walk, uint32_t shape_id)
{
    walk->names.kind = NAMES_OF_SHAPE;
    walk->names.items = shape_list(walk);
    walk->names.next = shape_index(&walk->build.layout, shape_id);
    walk->names.end = NO_SHAPE;
}

/* A shape's value is the index of its field. */
WALK_INLINE uint64_t take_name(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    struct name_search *names = &walk->names;
    if (names->kind == NAMES_OF_ID_TABLE) {
        uint64_t item = names->items + names->next++ * layout->id_table_item_size;
        uint32_t serial = peek32(walk, item);
        names->value = serial ? peek(walk, item + ID_ITEM_VALUE) : 0;
        return serial;
    }
    if (names->kind == NAMES_OF_TABLE) {
        uint64_t entry = names->items + names->next++ * layout->table_entry_size;
        names->value = peek(walk, entry + layout->table_entry_value);
        return peek(walk, entry + layout->table_entry_hash) == DELETED_ENTRY_HASH
                   ? 0
                   : peek(walk, entry + layout->table_entry_key) >> (layout->id_scope_shift % 64);
    }
    uint64_t shape = names->items + names->next * layout->shape_size;
    names->next = peek32(walk, shape + layout->shape_parent);
    names->value = (uint64_t)peek_field_count(walk, shape + shape_field_count(layout)) - 1;
    return peek(walk, shape + layout->shape_name) >> (layout->id_scope_shift % 64);
}

WALK_STEP uint64_t walk_next_name(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk || walk->faults || walk->names.next >= walk->names.end)
        return NO_MORE_NAMES;
    uint64_t serial = take_name(walk);
    walk->faults |= walk->reads > MAX_READS;
    return walk->faults ? NO_MORE_NAMES : serial;
}

/* Fills in `fields`, and gives the flags that hold the shape, or 0. */
WALK_INLINE uint64_t own_fields(struct walk *walk, uint64_t object, const struct object_copy *copy)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = copy->words[0];
    bool embedded = layout_has(layout->object_on_heap) ? !(flags & layout->object_on_heap)
                                                       : (flags & layout->object_is_embedded) != 0;
    /* Becoming too complex leaves the flag for embedded ivars as it was. */
    embedded &= !is_complex(&walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT));
    walk->fields.values = embedded ? object + OBJECT_BODY : object_word(copy, layout->object_ivars);
    if (layout_has(layout->object_capacity))
        walk->fields.count =
            embedded ? (WALK_SLOT_BYTES - OBJECT_BODY) / WORD : (uint32_t)object_word(copy, layout->object_capacity);
    return flags;
}

WALK_STEP uint64_t walk_fields_of(walk_ref ref, uint64_t object)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    struct object_copy copy;
    uint64_t flags = copy_object(walk, object, &copy);
    walk->fields.class = copy.words[1];
    walk->fields.count = MAX_NAMES;
    if (!has_type(layout, flags, layout->type_data))
        return has_type(layout, flags, layout->type_object) ? own_fields(walk, object, &copy) : 0;
    if (layout_has(layout->imemo_fields)) {
        uint64_t fields = copy.words[OBJECT_BODY / WORD];
        return is_imemo(layout, copy_object(walk, fields, &copy), layout->imemo_fields)
                   ? own_fields(walk, fields, &copy)
                   : 0;
    }
    uint64_t generic = flags & FLAG_GENERIC_IVARS ? walk_generic_ivars(ref, object) : 0;
    if (!generic || is_complex(&walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT)))
        return 0;
    walk->fields.values = generic + GENERIC_IVARS;
    walk->fields.count = peek32(walk, generic);
    return flags;
}

/* Where it gives false, `faults` tells whether the name may be there after all. */
WALK_INLINE bool search(walk_ref ref, uint32_t word)
{
    for (uint32_t step = 0; step < MAX_NAMES; step++) {
        uint64_t serial = walk_next_name(ref);
        if (serial == NO_MORE_NAMES)
            break;
        if ((uint32_t)walk_word_of_serial(ref, serial) == word)
            return true;
    }
    return false;
}

WALK_INLINE void open_class(walk_ref ref, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t extension = peek(walk, walk_real_class(ref, walk->fields.class) + layout->class_ext_pointer);
    open_table(walk, peek(walk, extension + class_ivar_indexes(layout)));
}

WALK_STEP uint64_t walk_ivar(walk_ref ref, uint64_t object, uint32_t word)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    walk->faults = 0;
    uint64_t flags = walk_fields_of(ref, object);
    if (!flags || walk->faults)
        return 0;

    uint32_t shape_id = (uint32_t)(flags >> SHAPE_ID_SHIFT);
    bool shaped = layout_has(walk->build.layout.shape_size);
    if (is_complex(&walk->build, shape_id)) {
        if (is_id_table(walk, walk->fields.values))
            walk_open_id_table(ref, walk->fields.values);
        else
            open_table(walk, walk->fields.values);
        return search(ref, word) ? walk->names.value : 0;
    }

    /* A shape lasts for good. A class may be collected, and learns names as it goes. */
    uint64_t key =
        mix(mix(mix(walk->salt, CACHED_PLACE), word), shaped ? shape_id : mix(walk->fields.class, walk->young_epoch));
    uint64_t place = walk_recall(ref, key);
    if (!place) {
        if (shaped)
            open_shape(walk, shape_id);
        else
            open_class(ref, walk);
        if (search(ref, word))
            place = PLACE_FIRST + (shaped ? walk->names.value : peek32(walk, walk->names.value));
        else if (shaped)
            place = PLACE_ABSENT;
        if (walk->faults || !place)
            return 0;
        walk_remember(ref, key, place);
    }
    return place - PLACE_FIRST < walk->fields.count ? peek(walk, walk->fields.values + (place - PLACE_FIRST) * WORD)
                                                    : 0;
}
