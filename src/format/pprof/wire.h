/* Reading a protocol buffer in place, a field at a time. Unpacked whole, a profile would take many times its size. */
#pragma once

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
bool wire_next(struct wire *wire, struct wire_field *field);
bool wire_varint(struct wire *wire, uint64_t *value);
