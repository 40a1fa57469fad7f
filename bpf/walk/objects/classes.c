/* The names of classes and modules. Ruby has kept them in three places: a hidden instance variable in a hash table,
 * the same under an object shape, and a member of the class. */
#include "walk/objects/shapes.h"
#include "walk/objects/tables.h"

enum {
    MAX_CLASS_IVARS = 2048,
    IVARS_A_BATCH = 32,
    SEARCH_ON = 1, /* no string or class has this address */
};

uint64_t walk_ivar_in_table(walk_ref ref, uint64_t table, uint64_t serial);
uint64_t walk_ivar_by_shape(walk_ref ref, uint64_t values, uint64_t serial);

WALK_INLINE uint64_t extension_of(struct walk *walk, uint64_t class)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return layout_has(layout->class_ext_pointer) ? peek(walk, class + layout->class_ext_pointer)
                                                 : class + layout->class_size;
}

WALK_INLINE bool is_symbol(const struct ruby_layout *layout, uint64_t id, uint64_t serial)
{
    return id >> (layout->id_scope_shift % 64) == serial;
}

/* Each of these two searches on from `cursor`, and gives the value, 0 if there is none, or SEARCH_ON. */

WALK_STEP uint64_t walk_ivar_in_table(walk_ref ref, uint64_t table, uint64_t serial)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t entries = peek(walk, table + layout->table_entries);
    uint64_t bound = peek(walk, table + layout->table_bound);
    for (uint32_t step = 0; step < IVARS_A_BATCH; step++) {
        uint64_t entry = entries + walk->cursor * layout->table_entry_size;
        if (walk->cursor++ >= bound || walk->faults)
            return 0;
        if (is_symbol(layout, peek(walk, entry + layout->table_entry_key), serial))
            return peek(walk, entry + layout->table_entry_hash) == DELETED_ENTRY_HASH
                       ? 0
                       : peek(walk, entry + layout->table_entry_value);
    }
    return SEARCH_ON;
}

WALK_STEP uint64_t walk_ivar_by_shape(walk_ref ref, uint64_t values, uint64_t serial)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t shapes = peek(walk, walk->vm + layout->vm_shapes);
    for (uint32_t step = 0; step < IVARS_A_BATCH; step++) {
        uint64_t shape = shapes + walk->cursor * layout->shape_size;
        if (walk->cursor == NO_SHAPE || walk->faults)
            return 0;
        if (is_symbol(layout, peek(walk, shape + layout->shape_name), serial))
            return peek(walk, values + ((uint64_t)peek32(walk, shape + layout->shape_next_index) - 1) * WORD);
        walk->cursor = peek32(walk, shape + layout->shape_parent);
    }
    return SEARCH_ON;
}

WALK_INLINE uint64_t hidden_ivar(walk_ref ref, struct walk *walk, uint64_t class, uint32_t serial)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool in_table = layout_has(layout->class_ivar_table);
    uint64_t store =
        peek(walk, extension_of(walk, class) + (in_table ? layout->class_ivar_table : layout->class_ivar_values));
    if (!store)
        return 0;

    walk->cursor = in_table ? peek(walk, store + layout->table_start) : peek(walk, class) >> SHAPE_ID_SHIFT;
    for (uint32_t batch = 0; batch < MAX_CLASS_IVARS / IVARS_A_BATCH; batch++) {
        uint64_t value = in_table ? walk_ivar_in_table(ref, store, serial) : walk_ivar_by_shape(ref, store, serial);
        if (value != SEARCH_ON)
            return value;
    }
    /* Too many to search is not the same as none. */
    walk->faults = 1;
    return 0;
}

WALK_INLINE uint64_t permanent_path(walk_ref ref, struct walk *walk, uint64_t class)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = flags_of(walk, class);
    if (!has_type(layout, flags, layout->type_class) && !has_type(layout, flags, layout->type_module))
        return 0;
    if (!layout_has(layout->class_path))
        return hidden_ivar(ref, walk, class, walk->build.globals.class_path_serial);

    uint64_t extension = extension_of(walk, class);
    return peek_bits(walk, extension, layout->class_path_permanent) & 1 ? peek(walk, extension + layout->class_path)
                                                                        : 0;
}

WALK_STEP uint64_t walk_class_path(walk_ref ref, uint64_t class)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    uint64_t path = permanent_path(ref, walk, class);
    check_in_place(walk, class);
    return path;
}

WALK_STEP uint64_t walk_attached_object(walk_ref ref, uint64_t singleton_class)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t object = layout_has(layout->class_attached)
                          ? peek(walk, extension_of(walk, singleton_class) + layout->class_attached)
                          : hidden_ivar(ref, walk, singleton_class, walk->build.globals.attached_serial);
    check_in_place(walk, singleton_class);
    return object;
}
