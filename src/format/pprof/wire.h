/* Reading a protocol buffer in place, a field at a time. Unpacked whole, a profile would take many times its size. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_DELIMITED = 2,
    WIRE_32_BITS = 5,
};

struct wire {
    const uint8_t *at;
    const uint8_t *end;
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;       /* of a varint */
    const uint8_t *bytes; /* after the tag and any length; so a lone varint reads as a packed field of one */
    size_t length;
};

/* Both are false, and leave `at` where it was, at the end and where the data is malformed. */
static inline bool wire_varint(struct wire *wire, uint64_t *value)
{
    const uint8_t *at = wire->at;
    /* Most have one byte or two, in no order that a branch could predict. */
    if (wire->end - at >= 2 && !(at[0] & at[1] & 0x80)) {
        uint32_t more = at[0] >> 7;
        *value = (at[0] & 0x7fU) | ((uint32_t)at[1] << 7 & -more);
        wire->at = at + 1 + more;
        return true;
    }
    *value = 0;
    for (unsigned int shift = 0; shift < 64 && at < wire->end; shift += 7) {
        *value |= (uint64_t)(*at & 0x7f) << shift;
        if (!(*at++ & 0x80)) {
            wire->at = at;
            return true;
        }
    }
    return false;
}

G_ALWAYS_INLINE static inline bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;
    uint64_t tag;
    if (!wire_varint(&rest, &tag) || tag >> 3 == 0)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7};

    uint64_t length = field->type == WIRE_64_BITS   ? sizeof(uint64_t)
                      : field->type == WIRE_32_BITS ? sizeof(uint32_t)
                                                    : 0;
    const uint8_t *start = rest.at;
    bool known = field->type == WIRE_VARINT      ? wire_varint(&rest, &field->value)
                 : field->type == WIRE_DELIMITED ? wire_varint(&rest, &length)
                                                 : length > 0;
    if (!known || length > (uint64_t)(rest.end - rest.at))
        return false;
    wire->at = rest.at + length;
    field->bytes = field->type == WIRE_DELIMITED ? rest.at : start;
    field->length = (size_t)(wire->at - field->bytes);
    return true;
}
