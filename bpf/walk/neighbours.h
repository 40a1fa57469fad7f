/* Places and flags that only request context needs. Each place is given by a neighbour that the layout has, and holds
 * from Ruby 3.0 on. Whatever is reached through them has its type and its name checked before it counts. */
#pragma once

#include "walk/reading.h"

enum {
    FIBER_SELF = 2 * WORD,    /* rb_context_struct.self */
    OBJECT_BODY = 2 * WORD,   /* what follows the flags and the class */
    ID_TABLE_COUNTS = 4,      /* rb_id_table.num and .used */
    ID_ITEM_VALUE = WORD,     /* rb_id_item.val */
    GENERIC_IVARS = WORD,     /* gen_ivtbl.ivptr, after their number */
    SYMBOL_TEXT = 3 * WORD,   /* RSymbol.fstr */
    SMALL_HASH_PAIRS = 8,     /* at the end of an ar_table */
    STATIC_SYMBOL_TAG = 0x0c, /* in the low byte, below the ID */
    FLAG_GENERIC_IVARS = 1 << 10,

    /* Numbers of FL_USER bits. */
    SMALL_HASH_BOUND = 8,
    BIGNUM_EMBEDDED = 2,
    BIGNUM_LENGTH = 3,
};

WALK_INLINE bool has_request_context(const struct ruby_layout *layout)
{
    return layout_has(layout->vm_ractors) && layout_has(layout->id_table_size) && layout_has(layout->type_object);
}

WALK_INLINE uint64_t ec_fiber(const struct ruby_layout *layout)
{
    return (uint64_t)layout->ec_thread - WORD;
}

/* Ruby 4.0, the one with objects for fields, put two serial numbers before it. */
WALK_INLINE uint64_t ec_locals(const struct ruby_layout *layout)
{
    return (uint64_t)layout->ec_thread + (layout_has(layout->imemo_fields) ? 3 * WORD : WORD);
}

WALK_INLINE uint64_t id_table_items(const struct ruby_layout *layout)
{
    return (uint64_t)layout->id_table_size - WORD;
}

/* rb_classext_struct.iv_index_tbl, before shapes. */
WALK_INLINE uint64_t class_ivar_indexes(const struct ruby_layout *layout)
{
    return (uint64_t)layout->class_ivar_table - WORD;
}

/* How many fields an object of a shape has. It is as wide as the capacity. */
WALK_INLINE uint64_t shape_field_count(const struct ruby_layout *layout)
{
    return (uint64_t)layout->shape_capacity - layout->shape_capacity_size;
}

WALK_INLINE uint64_t user_bits(const struct ruby_layout *layout, uint64_t flags, uint32_t first)
{
    return flags >> ((layout->flag_user_shift + first) % 64);
}
