#include "messages.h"

#include <criterion/criterion.h>

bool next_field(struct wire *message, uint64_t number, struct wire_field *field)
{
    while (wire_next(message, field))
        if (field->number == number)
            return true;
    cr_assert_eq(message->at, message->end, "a malformed message");
    return false;
}

bool next_part(struct wire *message, uint64_t number, struct wire *part)
{
    struct wire_field field;
    if (!next_field(message, number, &field))
        return false;
    *part = (struct wire){field.bytes, field.bytes + field.length};
    return true;
}

struct wire nth(struct wire message, uint64_t number, uint64_t index)
{
    struct wire part = {0};
    for (uint64_t seen = 0; seen <= index; seen++)
        cr_assert(next_part(&message, number, &part), "field %d is missing", (int)number);
    return part;
}

struct wire first(struct wire message, uint64_t number)
{
    return nth(message, number, 0);
}

uint64_t number_in(struct wire message, uint64_t number)
{
    struct wire_field field;
    return next_field(&message, number, &field) ? field.value : 0;
}

uint64_t count_of(struct wire message, uint64_t number)
{
    uint64_t count = 0;
    for (struct wire_field field; next_field(&message, number, &field);)
        count++;
    return count;
}
