/* The memory that an object owns beyond its slot, counted as ObjectSpace.memsize_of counts it. Classes, code and T_DATA
 * other than a Set count as their slots: what they own is behind functions of theirs. */
#include "walk/objects/shapes.h"
#include "walk/objects/slot.h"
#include "walk/objects/tables.h"

enum {
    STRING_NO_FREE = 18,  /* STR_NOFREE, a macro, is this FL_USER bit in every Ruby */
    MATCH_HAS_REGION = 1, /* RMATCH_ONIG, a macro, is this FL_USER bit from Ruby 4.1 */
    MAX_COUNT_POWER = 40, /* no process has more of anything than 2 to this power */
    SET_NAME = 's' | 'e' << 8 | 't' << 16,
};

/* Keeps what is not a real count from overflowing a sum. */
WALK_INLINE uint64_t times(struct walk *walk, uint64_t count, uint32_t size)
{
    if (count >> MAX_COUNT_POWER == 0)
        return count * size;
    walk->faults = 1;
    return 0;
}

/* The root stands in place of the capacity. */
WALK_INLINE uint64_t shared_with(struct walk *walk, uint64_t root)
{
    walk->heap.shared_root = root;
    return 0;
}

WALK_INLINE uint64_t string_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!(flags & layout->string_on_heap) || (user_bits(layout, flags, STRING_NO_FREE) & 1))
        return 0;
    if (flags & layout->flag_shared)
        return shared_with(walk, object_word(copy, layout->string_capacity));
    walk->heap.buffer = object_word(copy, layout->string_pointer);
    /* The terminator counts as one byte, though UTF-16 and UTF-32 have wider ones. */
    return times(walk, object_word(copy, layout->string_capacity) + 1, 1);
}

WALK_INLINE uint64_t array_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (flags & layout->array_is_embedded)
        return 0;
    if (flags & layout->flag_shared)
        return shared_with(walk, object_word(copy, layout->array_capacity));
    walk->heap.buffer = object_word(copy, layout->array_pointer);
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
    walk->heap.buffer = peek(walk, table + layout->table_entries);
    uint64_t bins = table_bins(walk, table, powers) ? (uint64_t)1 << bins_power : 0;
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
    if (layout_has(layout->object_fields))
        return 0;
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

/* A Set is known by its type's name. That is a constant of the binary, which a forked child may not have paged in, and
 * then its table's powers must do. */
WALK_LOCAL_STEP uint64_t walk_set_bytes(walk_ref ref, uint64_t set)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t type = layout_has(layout->set_entries) ? peek(walk, set + layout->data_type) : 0;
    if (!(type & DATA_EMBEDDED))
        return 0;
    uint32_t name;
    bool unnamed = platform_read(walk, peek(walk, type - DATA_EMBEDDED + layout->data_type_name), &name, sizeof(name));
    uint64_t table = set + layout->data_pointer;
    uint64_t powers = peek(walk, table + (uint64_t)(layout->set_entry_power / 64) * WORD);
    uint64_t entry_power = power_in(powers, layout->set_entry_power);
    uint64_t bin_power = power_in(powers, layout->set_bin_power);
    uint64_t bins_power = bin_power + power_in(powers, layout->set_bin_width_power);
    if ((!unnamed && name != SET_NAME) || bin_power != entry_power + 1 || bins_power >= MAX_COUNT_POWER)
        return 0;
    walk->heap.buffer = peek(walk, table + layout->set_entries);
    return ((uint64_t)layout->set_entry_size << entry_power) +
           (entry_power > MAX_POWER_WITHOUT_BINS ? (uint64_t)1 << bins_power : 0);
}

WALK_INLINE uint64_t struct_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->struct_length_mask) || (flags & layout->struct_length_mask))
        return 0;
    walk->heap.buffer = object_word(copy, layout->struct_pointer);
    return walk->heap.buffer ? times(walk, object_word(copy, layout->struct_length), WORD) : 0;
}

WALK_INLINE uint64_t bignum_bytes(struct walk *walk, const struct object_copy *copy, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->bignum_length) || (user_bits(layout, flags, BIGNUM_EMBEDDED) & 1))
        return 0;
    walk->heap.buffer = object_word(copy, layout->bignum_pointer);
    return times(walk, object_word(copy, layout->bignum_length), DIGIT_BYTES);
}

/* Without the few bytes that speed up its search. */
WALK_INLINE uint64_t regexp_bytes(struct walk *walk, uint64_t regexp)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->pattern_size))
        return 0;
    /* With no pointer to it, the pattern follows in the slot. */
    uint64_t pattern =
        layout_has(layout->regexp_pattern) ? peek(walk, regexp + layout->regexp_pattern) : regexp + layout->regexp_size;
    return pattern ? (uint64_t)layout->pattern_size + peek32(walk, pattern + layout->pattern_code_size) : 0;
}

/* Without the offsets in characters, which are worked out on demand. With no pointer to it, the region is in the slot.
 */
WALK_INLINE uint64_t match_bytes(struct walk *walk, uint64_t match, uint64_t flags)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (layout_has(layout->match_large_region) && (user_bits(layout, flags, MATCH_HAS_REGION) & 1))
        return layout->region_size +
               (uint64_t)peek32(walk, match + layout->match_large_region + layout->region_capacity) * 2 * WORD;
    if (!layout_has(layout->match_region))
        return 0;
    bool apart = layout_has(layout->match_details);
    uint64_t details = apart ? peek(walk, match + layout->match_details) : match + layout->match_size;
    if (!details)
        return 0;
    uint64_t groups = peek32(walk, details + layout->match_region + layout->region_capacity);
    return (apart ? layout->match_details_size : 0) + layout->region_size + groups * 2 * WORD;
}

/* Without what converts its encoding. */
WALK_INLINE uint64_t file_bytes(struct walk *walk, uint64_t file)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t io = layout_has(layout->file_size) ? peek(walk, file + layout->file_pointer) : 0;
    return io ? (uint64_t)layout->file_size + peek32(walk, io + layout->io_read_capacity) +
                    peek32(walk, io + layout->io_write_capacity)
              : 0;
}

WALK_STEP uint64_t walk_owned_bytes(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    walk->heap.buffer = walk->heap.shared_root = 0;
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
    if (layout_has(layout->object_fields) && is_imemo(layout, flags, layout->imemo_fields))
        return is_complex(&walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT))
                   ? walk_table_bytes(ref, object + layout->object_embedded)
                   : 0;
    if (has_type(layout, flags, layout->type_struct))
        return struct_bytes(walk, &copy, flags);
    if (has_type(layout, flags, layout->type_data))
        return walk_set_bytes(ref, object);
    if (has_type(layout, flags, layout->type_bignum))
        return bignum_bytes(walk, &copy, flags);
    if (has_type(layout, flags, layout->type_regexp))
        return regexp_bytes(walk, object);
    if (has_type(layout, flags, layout->type_match))
        return match_bytes(walk, object, flags);
    return has_type(layout, flags, layout->type_file) ? file_bytes(walk, object) : 0;
}
