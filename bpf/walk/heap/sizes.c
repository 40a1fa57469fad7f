/* The memory that an object owns beyond its slot, counted as ObjectSpace.memsize_of counts it. Strings, arrays,
 * hashes and plain objects own some. What other types own is behind functions of theirs, or is seldom much. */
#include "walk/objects/shapes.h"
#include "walk/objects/slot.h"
#include "walk/objects/tables.h"

enum {
    STRING_NO_FREE = 18,  /* STR_NOFREE, a macro, is this FL_USER bit in every Ruby */
    MAX_COUNT_POWER = 40, /* no process has more of anything than 2 to this power */
};

/* Keeps what is not a real count from overflowing a sum. */
WALK_INLINE uint64_t times(struct walk *walk, uint64_t count, uint32_t size)
{
    if (count >> MAX_COUNT_POWER == 0)
        return count * size;
    walk->faults = 1;
    return 0;
}

WALK_INLINE uint64_t string_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!(flags & layout->string_on_heap) || (flags & layout->flag_shared) ||
        (user_bits(layout, flags, STRING_NO_FREE) & 1))
        return 0;
    /* The terminator counts as one byte, though UTF-16 and UTF-32 have wider ones. */
    return times(walk, object_word(copy, layout->string_capacity) + 1, 1);
}

WALK_INLINE uint64_t array_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (flags & (layout->array_is_embedded | layout->flag_shared))
        return 0;
    bool is_root = user_bits(layout, flags, layout->array_root_is_user12 ? 12 : 5) & 1;
    /* In place of its capacity, a root counts the arrays that share it. */
    return times(walk, object_word(copy, is_root ? layout->array_length : layout->array_capacity), WORD);
}

/* The entries and the bins of an st_table. */
WALK_LOCAL_STEP uint64_t walk_table_bytes(walk_ref ref, uint64_t table)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t powers = table_powers(walk, table);
    if (!powers)
        return 0;
    uint64_t entry_power = power_in(powers, layout->table_entry_power);
    uint64_t bins_power = power_in(powers, layout->table_bin_power) + power_in(powers, layout->table_bin_width_power);
    if (entry_power >= MAX_COUNT_POWER || bins_power >= MAX_COUNT_POWER) {
        walk->faults = 1;
        return 0;
    }
    uint64_t bins = peek(walk, table + layout->table_bins) ? (uint64_t)1 << bins_power : 0;
    return ((uint64_t)layout->table_entry_size << entry_power) + bins;
}

WALK_INLINE uint64_t hash_bytes(walk_ref ref, struct walk *walk, const struct object_copy *copy, uint64_t hash)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool is_small = layout_has(layout->hash_is_large) && !(copy->words[0] & layout->hash_is_large);
    /* With no pointer to a table, the slot holds all of a small one or the head of a large one. */
    if (!layout_has(layout->hash_table))
        return is_small ? 0 : walk_table_bytes(ref, hash + layout->hash_size);

    uint64_t table = object_word(copy, layout->hash_table);
    if (is_small)
        return table || layout->counts_absent_ar_table ? layout->hash_small_size : 0;
    return table ? layout->table_size + walk_table_bytes(ref, table) : 0;
}

/* 0 if the shapes were not found. */
WALK_LOCAL_STEP uint64_t walk_shape_capacity(walk_ref ref, uint32_t shape_id)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t list = shape_list(walk);
    return list ? peek_field_count(walk,
                                   list + shape_index(layout, shape_id) * layout->shape_size + layout->shape_capacity)
                : 0;
}

WALK_INLINE uint64_t complex_bytes(walk_ref ref, struct walk *walk, uint64_t table)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (is_id_table(walk, table))
        return layout->id_table_size +
               (uint64_t)peek32(walk, table + layout->id_table_capacity) * layout->id_table_item_size;
    return layout->table_size + walk_table_bytes(ref, table);
}

WALK_INLINE uint64_t object_bytes(walk_ref ref, struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint32_t shape_id = (uint32_t)(flags >> SHAPE_ID_SHIFT);
    uint64_t ivars = object_word(copy, layout->object_ivars);
    if (layout_has(layout->object_on_heap) && !(flags & layout->object_on_heap))
        return 0;
    /* Becoming too complex leaves the flag for embedded ivars as it was. */
    if (is_complex(&walk->build, shape_id))
        return complex_bytes(ref, walk, ivars);
    if ((layout_has(layout->object_is_embedded) && (flags & layout->object_is_embedded)) || !ivars)
        return 0;
    if (layout_has(layout->shape_capacity))
        return walk_shape_capacity(ref, shape_id) * WORD;
    return (uint64_t)(uint32_t)object_word(copy, layout->object_capacity) * WORD;
}

WALK_STEP uint64_t walk_owned_bytes(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    /* A stored layout may be older than these fields. */
    if (!layout_has(layout->table_size))
        return 0;

    struct object_copy copy;
    uint64_t flags = copy_object(walk, object, &copy);
    if (has_type(layout, flags, layout->type_string))
        return string_bytes(walk, &copy, flags);
    if (has_type(layout, flags, layout->type_array))
        return array_bytes(walk, &copy, flags);
    if (has_type(layout, flags, layout->type_hash))
        return hash_bytes(ref, walk, &copy, object);
    if (has_type(layout, flags, layout->type_object))
        return object_bytes(ref, walk, &copy, flags);
    return 0;
}
