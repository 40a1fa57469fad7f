/* The names of classes and modules. Ruby has kept them in three places: a hidden instance variable in a hash table,
 * the same under an object shape, and a member of the class. */
#include "walk/objects/ivars.h"

enum {
    MAX_CLASS_IVARS = 2048
};

WALK_INLINE uint64_t hidden_ivar(walk_ref ref, struct walk *walk, uint64_t class, uint32_t serial)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool in_table = layout_has(layout->class_ivar_table);
    uint64_t store =
        peek(walk, extension_of(walk, class) + (in_table ? layout->class_ivar_table : layout->class_ivar_values));
    if (!store)
        return 0;

    if (in_table)
        open_table(walk, store);
    else
        open_shape(walk, (uint32_t)(peek(walk, class) >> SHAPE_ID_SHIFT));
    int search = SEARCH_ON;
    for (uint32_t batch = 0; batch < MAX_CLASS_IVARS / NAMES_A_BATCH && search == SEARCH_ON; batch++)
        search = walk_seek_name(ref, serial);
    if (search == SEARCH_FOUND)
        return in_table ? walk_name_value(ref) : peek(walk, store + walk_name_value(ref) * WORD);
    /* Too many to search is not the same as none. */
    walk->faults |= search == SEARCH_ON;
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
    struct walk *walk = step_walk(ref);
    uint64_t path = permanent_path(ref, walk, class);
    check_in_place(walk, class);
    return path;
}

/* The flag that makes a path permanent, the end of the table's entries, or the shape in the flags. */
WALK_STEP uint64_t walk_name_witness(walk_ref ref, uint64_t class)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (layout_has(layout->class_path))
        return extension_of(walk, class) + (uint64_t)(layout->class_path_permanent / 64) * WORD;
    if (!layout_has(layout->class_ivar_table))
        return class;
    uint64_t pointer = extension_of(walk, class) + layout->class_ivar_table;
    uint64_t table = peek(walk, pointer);
    return table ? table + layout->table_bound : pointer;
}

WALK_STEP uint64_t walk_attached_object(walk_ref ref, uint64_t singleton_class)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t object = layout_has(layout->class_attached)
                          ? peek(walk, extension_of(walk, singleton_class) + layout->class_attached)
                          : hidden_ivar(ref, walk, singleton_class, walk->build.globals.attached_serial);
    check_in_place(walk, singleton_class);
    return object;
}
