/* A copy of the start of an object, which takes one read. */
#pragma once

#include "walk/reading.h"

enum {
    DIGIT_BYTES = 4,     /* of a Bignum */
    BIGNUM_EMBEDDED = 2, /* BIGNUM_EMBED_FLAG, a macro, is this FL_USER bit in every Ruby */
};

struct object_copy {
    uint64_t words[WALK_SLOT_BYTES / WORD];
};

/* Copies an object to the stack, and gives its flags. One that has moved counts as a failed read. */
WALK_INLINE uint64_t copy_object(struct walk *walk, uint64_t value, struct object_copy *copy)
{
    __builtin_memset(copy, 0, sizeof(*copy));
    if (is_pointer(value) && read_slot(walk, value, copy))
        walk->faults |= is_vacated(&walk->build.layout, copy->words[0]);
    return copy->words[0];
}

/* Linux 5.10 cannot index the BPF stack by a variable, so this chooses among the words of a slot by hand. */
WALK_INLINE uint64_t object_word(const struct object_copy *copy, uint32_t offset)
{
    uint64_t second = copy->words[2], third = copy->words[3], fourth = copy->words[4];
    OPAQUE(second);
    OPAQUE(third);
    OPAQUE(fourth);
    return offset == 2 * WORD ? second : offset == 3 * WORD ? third : fourth;
}
