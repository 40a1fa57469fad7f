/* See ivars.h. An object's ivars are an array, whose order is in its shape or, before shapes, in a table of its class.
 * Where a name stands in that order is remembered, so that reading an ivar takes two or three reads. */
#include "walk/objects/ivars.h"

#include "walk/frame_cache.h"
#include "walk/objects/slot.h"
#include "walk/objects/tables.h"

enum {
    MAX_ITEMS_SEARCHED = 5 * 1000, /* for one sample, whose searches nest */
    PLACE_ABSENT = 1,
    PLACE_FIRST = 2, /* plus the index */
    CACHED_PLACE = 0x706c6163,
};

/* Moves the search on, and gives the serial number of the name that it passes, or 0 for an empty place. */
WALK_INLINE uint64_t take_name(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    struct name_search *names = &walk->names;
    walk->items_searched++;
    uint64_t item = names->item = names->items + names->next++ * names->item_size;
    if (names->kind == NAMES_OF_ID_TABLE)
        return peek32(walk, item);
    if (names->kind == NAMES_OF_TABLE)
        return peek(walk, item + layout->table_entry_hash) == DELETED_ENTRY_HASH
                   ? 0
                   : serial_of_id(layout, peek(walk, item + layout->table_entry_key));
    names->next = peek32(walk, item + layout->shape_parent);
    return serial_of_id(layout, peek(walk, item + layout->shape_name));
}

WALK_STEP uint64_t walk_next_name(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    if (walk->faults || walk->names.next >= walk->names.end)
        return NO_MORE_NAMES;
    uint64_t serial = take_name(walk);
    walk->faults |= walk->items_searched > MAX_ITEMS_SEARCHED;
    return walk->faults ? NO_MORE_NAMES : serial;
}

/* It must call no step: on the way to a class's name it is already eight calls deep, the verifier's limit. */
WALK_STEP int walk_seek_name(walk_ref ref, uint64_t serial)
{
    struct walk *walk = step_walk(ref);
    for (uint32_t step = 0; step < NAMES_A_BATCH; step++) {
        if (walk->faults || walk->names.next >= walk->names.end)
            return SEARCH_ENDED;
        if (take_name(walk) == serial)
            return SEARCH_FOUND;
    }
    return SEARCH_ON;
}

WALK_STEP uint64_t walk_name_value(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (walk->names.kind == NAMES_OF_SHAPE)
        return (uint64_t)peek_field_count(walk, walk->names.item + layout->shape_next_index) - 1;
    return peek(walk, walk->names.item + (walk->names.kind == NAMES_OF_TABLE ? layout->table_entry_value
                                                                             : layout->id_table_item_value));
}

/* Fills in `fields`, and gives the flags that hold the shape, or 0. */
WALK_INLINE uint64_t own_fields(struct walk *walk, uint64_t object, const struct object_copy *copy)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = copy->words[0];
    if (layout_has(layout->object_fields)) {
        walk->fields.values = object + layout->object_embedded;
        return flags;
    }
    bool embedded = layout_has(layout->object_on_heap) ? !(flags & layout->object_on_heap)
                                                       : (flags & layout->object_is_embedded) != 0;
    /* Becoming too complex leaves the flag for embedded ivars as it was. */
    embedded &= !is_complex(&walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT));
    walk->fields.values = embedded ? object + layout->object_embedded : object_word(copy, layout->object_ivars);
    if (layout_has(layout->object_capacity))
        walk->fields.count = embedded ? (WALK_SLOT_BYTES - layout->object_embedded) / WORD
                                      : (uint32_t)object_word(copy, layout->object_capacity);
    return flags;
}

WALK_LOCAL_STEP uint64_t walk_fields_of(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    struct object_copy copy;
    uint64_t flags = copy_object(walk, object, &copy);
    walk->fields.class = copy.words[1];
    walk->fields.count = MAX_NAMES;
    bool is_object = has_type(layout, flags, layout->type_object);
    if (USUALLY(is_object && !is_extended(layout, flags)))
        return own_fields(walk, object, &copy);
    if (!is_object && !has_type(layout, flags, layout->type_data))
        return 0;
    if (layout_has(layout->data_fields)) {
        uint64_t fields = object_word(&copy, is_object ? layout->object_fields : layout->data_fields);
        return is_imemo(layout, copy_object(walk, fields, &copy), layout->imemo_fields)
                   ? own_fields(walk, fields, &copy)
                   : 0;
    }
    uint64_t generic = flags & layout->flag_generic_ivars ? walk_generic_ivars(ref, object) : 0;
    if (!generic || is_complex(&walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT)))
        return 0;
    walk->fields.values = generic + layout->generic_ivar_values;
    walk->fields.count = peek32(walk, generic + layout->generic_ivar_count);
    return flags;
}

/* Where it gives false, `faults` tells whether the name may be there after all. */
WALK_INLINE bool search(walk_ref ref, uint64_t word)
{
    for (uint32_t step = 0; step < MAX_NAMES; step++) {
        uint64_t serial = walk_next_name(ref);
        if (serial == NO_MORE_NAMES)
            break;
        if (walk_word_of_serial(ref, serial) == word)
            return true;
    }
    return false;
}

WALK_INLINE void open_class(walk_ref ref, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t extension = peek(walk, walk_real_class(ref, walk->fields.class) + layout->class_ext_pointer);
    open_table(walk, peek(walk, extension + layout->class_ivar_indexes));
}

/* A class's table holds the index itself until Ruby 2.7, and from 3.0 the address of a struct that starts with it. */
WALK_INLINE uint64_t index_in_class(struct walk *walk, uint64_t entry)
{
    return entry < MAX_NAMES ? entry : peek32(walk, entry);
}

WALK_STEP uint64_t walk_ivar(walk_ref ref, uint64_t object, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    walk->faults = 0;
    walk->fields.slot = 0;
    uint64_t flags = walk_fields_of(ref, object);
    if (!flags || walk->faults)
        return 0;

    uint32_t shape_id = (uint32_t)(flags >> SHAPE_ID_SHIFT);
    bool shaped = layout_has(walk->build.layout.shape_size);
    if (RARELY(is_complex(&walk->build, shape_id))) {
        if (is_id_table(walk, walk->fields.values))
            open_id_table(walk, walk->fields.values);
        else
            open_table(walk, walk->fields.values);
        return search(ref, word) ? walk_name_value(ref) : 0;
    }

    /* A shape lasts for good. A class may be collected, and learns names as it goes. */
    uint64_t key = mix(mix(mix(walk->salt, CACHED_PLACE), word),
                       shaped ? shape_id : mix(walk->fields.class, epoch_of(walk, walk->fields.class)));
    uint64_t place = recall_near(ref, walk, key);
    if (RARELY(!place)) {
        if (shaped)
            open_shape(walk, shape_id);
        else
            open_class(ref, walk);
        if (search(ref, word))
            place = PLACE_FIRST + (shaped ? walk_name_value(ref) : index_in_class(walk, walk_name_value(ref)));
        else if (shaped)
            place = PLACE_ABSENT;
        if (walk->faults || !place)
            return 0;
        walk_remember(ref, key, place);
    }
    if (place - PLACE_FIRST >= walk->fields.count)
        return 0;
    walk->fields.slot = walk->fields.values + (place - PLACE_FIRST) * WORD;
    return peek(walk, walk->fields.slot);
}
