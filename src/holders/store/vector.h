/* A growing array for hundreds of megabytes, which a GArray would double and leave with malloc. It counts against a
 * budget. Growth moves it. */
#pragma once

#include "holders/store/budget.h"

struct vector {
    void *items;
    size_t length; /* may be lowered at will */
    size_t capacity;
    size_t item_size;
    size_t bytes;
    struct read_budget *budget;
};

#define VECTOR_OF(type, budget_) ((struct vector){.item_size = sizeof(type), .budget = (budget_)})
#define VECTOR_AT(vector, type, index) (((type *)(vector).items)[index])

void vector_reserve(struct vector *vector, size_t capacity);
void vector_clear(struct vector *vector); /* frees its memory, and leaves it empty */

/* The first of `count` new items. They are zeros unless the vector has been longer before. */
static inline void *vector_add(struct vector *vector, size_t count)
{
    if (vector->length + count > vector->capacity || !vector->items)
        vector_reserve(vector, vector->length + count);
    vector->length += count;
    return (uint8_t *)vector->items + (vector->length - count) * vector->item_size;
}

static inline void vector_push(struct vector *numbers, uint32_t number)
{
    if (numbers->length == numbers->capacity)
        vector_reserve(numbers, numbers->length + 1);
    VECTOR_AT(*numbers, uint32_t, numbers->length++) = number;
}
