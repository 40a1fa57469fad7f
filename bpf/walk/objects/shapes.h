/* Object shapes, which say where an object's instance variables are from Ruby 3.2 on. */
#pragma once

#include "walk/reading.h"

/* The root's parent. From Ruby 4.1 it has only the bits of an index, which are those below the flags. */
WALK_INLINE uint32_t no_shape(const struct ruby_layout *layout)
{
    return layout_has(layout->shape_id_extended) ? (layout->shape_id_flags & -layout->shape_id_flags) - 1 : UINT32_MAX;
}

/* From Ruby 4.1, a T_OBJECT whose ivars outgrow its slot points to an imemo_fields, which holds them or their table. */
WALK_INLINE bool is_extended(const struct ruby_layout *layout, uint64_t flags)
{
    return layout_has(layout->shape_id_extended) && (flags >> SHAPE_ID_SHIFT & layout->shape_id_extended);
}

/* The array of all shapes, or 0 if it was not found. */
WALK_INLINE uint64_t shape_list(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    const struct vm_globals *globals = &walk->build.globals;
    if (layout_has(layout->vm_shapes))
        return peek(walk, walk->vm.address + layout->vm_shapes);
    if (!globals->shape_tree)
        return 0;
    uint64_t variable = walk->bias + globals->shape_tree;
    return peek(walk, (layout->shape_tree_is_pointer ? peek(walk, variable) : variable) + layout->shape_tree_list);
}

WALK_INLINE uint64_t shape_index(const struct ruby_layout *layout, uint32_t shape_id)
{
    return layout_has(layout->shape_id_flags) ? shape_id & ~layout->shape_id_flags : shape_id;
}

/* A shape's capacity, or its number of fields. */
WALK_INLINE uint32_t peek_field_count(struct walk *walk, uint64_t address)
{
    uint32_t count = peek32(walk, address);
    uint32_t size = walk->build.layout.shape_capacity_size;
    return size == sizeof(uint8_t) ? (uint8_t)count : size == sizeof(uint16_t) ? (uint16_t)count : count;
}

/* An object that is too complex for shapes keeps its ivars in a table. */
WALK_INLINE bool is_complex(const struct ruby_build *build, uint32_t shape_id)
{
    if (layout_has(build->layout.shape_id_complex))
        return shape_id & build->layout.shape_id_complex;
    return build->globals.complex_shape && shape_id == build->globals.complex_shape;
}

/* A patch release of Ruby 3.2 changed that table from an rb_id_table to an st_table, and no type shows it. But the
 * first starts with a power of two, and the second with two bytes that are not 0. */
WALK_INLINE bool is_id_table(struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout->ivars_in_id_table || !layout_has(layout->id_table_capacity))
        return false;
    uint32_t capacity = peek32(walk, table + layout->id_table_capacity);
    return (capacity & (capacity - 1)) == 0;
}
