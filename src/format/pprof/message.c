#include "format/pprof/message.h"

#include "format/pprof/wire.h"

#include <string.h>

enum {
    LONGEST_VARINT = 10,
    RUN_BYTES = 512, /* an append costs as much as the encoding of ten numbers */
};

static uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

void message_add_varint(GByteArray *message, uint64_t value)
{
    uint8_t bytes[LONGEST_VARINT];
    g_byte_array_append(message, bytes, (guint)(put_varint(bytes, value) - bytes));
}

void message_add_ids(GByteArray *message, const uint32_t *numbers, size_t count, uint32_t first_id)
{
    for (size_t index = 0; index < count;) {
        uint8_t bytes[RUN_BYTES + LONGEST_VARINT];
        uint8_t *end = bytes;
        while (index < count && end <= bytes + RUN_BYTES)
            end = put_varint(end, (uint64_t)numbers[index++] + first_id);
        g_byte_array_append(message, bytes, (guint)(end - bytes));
    }
}

static uint64_t tag_of(uint32_t field, enum wire_type type)
{
    return (uint64_t)field << 3 | type;
}

static void add_tagged(GByteArray *message, uint64_t tag, uint64_t value)
{
    uint8_t bytes[2 * LONGEST_VARINT];
    g_byte_array_append(message, bytes, (guint)(put_varint(put_varint(bytes, tag), value) - bytes));
}

void message_add_present_number(GByteArray *message, uint32_t field, int64_t value)
{
    add_tagged(message, tag_of(field, WIRE_VARINT), (uint64_t)value);
}

void message_add_number(GByteArray *message, uint32_t field, int64_t value)
{
    if (value != 0)
        message_add_present_number(message, field, value);
}

void message_add_fixed64(GByteArray *message, uint32_t field, uint64_t value)
{
    uint64_t little_endian = GUINT64_TO_LE(value);
    message_add_varint(message, tag_of(field, WIRE_64_BITS));
    g_byte_array_append(message, (const uint8_t *)&little_endian, sizeof(little_endian));
}

void message_add_bytes(GByteArray *message, uint32_t field, const void *bytes, size_t length)
{
    add_tagged(message, tag_of(field, WIRE_DELIMITED), length);
    g_byte_array_append(message, bytes, (guint)length);
}

void message_add_text(GByteArray *message, uint32_t field, const char *text)
{
    message_add_bytes(message, field, text, strlen(text));
}

void message_move(GByteArray *message, uint32_t field, GByteArray *part)
{
    message_add_bytes(message, field, part->data, part->len);
    g_byte_array_set_size(part, 0);
}
