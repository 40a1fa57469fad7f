/* Instance variables and fiber-locals, by name. Names are in a shape and its ancestors, in an st_table or in an
 * rb_id_table. One search goes through any of the three, and keeps its place in the walk's `names`. */
#pragma once

#include "walk/objects/known_names.h"
#include "walk/objects/shapes.h"
#include "walk/objects/tables.h"

enum {
    MAX_NAMES = 256, /* searched in one object or table; a tracer's objects have about 40 */
    NAMES_A_BATCH = 32,
};

enum names_kind {
    NAMES_OF_SHAPE,
    NAMES_OF_TABLE,
    NAMES_OF_ID_TABLE,
};

WALK_INLINE void open_shape(struct walk *walk, uint32_t shape_id)
{
    walk->names.kind = NAMES_OF_SHAPE;
    walk->names.items = shape_list(walk);
    walk->names.item_size = walk->build.layout.shape_size;
    walk->names.next = shape_index(&walk->build.layout, shape_id);
    walk->names.end = no_shape(&walk->build.layout);
}

WALK_INLINE void open_table(struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->names.kind = NAMES_OF_TABLE;
    load_table(walk, table);
    walk->names.items = table_word(walk, layout->table_entries);
    walk->names.item_size = layout->table_entry_size;
    walk->names.next = table_word(walk, layout->table_start);
    walk->names.end = table_word(walk, layout->table_bound);
}

WALK_INLINE void open_id_table(struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->names.kind = NAMES_OF_ID_TABLE;
    walk->names.items = peek(walk, table + layout->id_table_items);
    walk->names.item_size = layout->id_table_item_size;
    walk->names.next = 0;
    walk->names.end = peek32(walk, table + layout->id_table_capacity);
}

WALK_INLINE uint64_t extension_of(struct walk *walk, uint64_t class)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return layout_has(layout->class_ext_pointer) ? peek(walk, class + layout->class_ext_pointer)
                                                 : class + layout->class_size;
}

#define NO_MORE_NAMES UINT64_MAX

/* The serial number of the next name, 0 for an empty place, or NO_MORE_NAMES, as also after a fault. */
uint64_t walk_next_name(walk_ref ref);

/* Passes up to NAMES_A_BATCH names, and stops at the one with this serial number. Gives an enum search_result. */
int walk_seek_name(walk_ref ref, uint64_t serial);

/* What the table holds under the name that was passed last. For a shape, the index of its field. */
uint64_t walk_name_value(walk_ref ref);

/* The value, or 0 if it has none or it cannot be read. */
uint64_t walk_ivar(walk_ref ref, uint64_t object, uint64_t word);

/* method_files.c: the path of the file that defines the object's method whose name is in this ivar, or 0. */
uint64_t walk_method_file(walk_ref ref, uint64_t object, uint64_t word);

/* generic_ivars.c: what the table of generic ivars holds for an object, or 0. */
uint64_t walk_generic_ivars(walk_ref ref, uint64_t object);
