#include "format/pprof/message.h"

#include "format/pprof/wire.h"

#include <string.h>

void message_add_varint(GByteArray *message, uint64_t value)
{
    uint8_t bytes[10];
    guint length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (uint8_t)(value | 0x80);
    bytes[length++] = (uint8_t)value;
    g_byte_array_append(message, bytes, length);
}

static void add_tag(GByteArray *message, uint32_t field, enum wire_type type)
{
    message_add_varint(message, (uint64_t)field << 3 | type);
}

void message_add_present_number(GByteArray *message, uint32_t field, int64_t value)
{
    add_tag(message, field, WIRE_VARINT);
    message_add_varint(message, (uint64_t)value);
}

void message_add_number(GByteArray *message, uint32_t field, int64_t value)
{
    if (value != 0)
        message_add_present_number(message, field, value);
}

void message_add_fixed64(GByteArray *message, uint32_t field, uint64_t value)
{
    uint64_t little_endian = GUINT64_TO_LE(value);
    add_tag(message, field, WIRE_64_BITS);
    g_byte_array_append(message, (const uint8_t *)&little_endian, sizeof(little_endian));
}

void message_add_bytes(GByteArray *message, uint32_t field, const void *bytes, size_t length)
{
    add_tag(message, field, WIRE_DELIMITED);
    message_add_varint(message, length);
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
