/* Writing a protocol buffer, a field at a time. Equal messages come out as equal bytes, so they can be interned. */
#pragma once

#include <glib.h>
#include <stdint.h>

void message_add_varint(GByteArray *message, uint64_t value); /* bare, as an element of a packed field */
void message_add_ids(GByteArray *message, const uint32_t *numbers, size_t count, uint32_t first_id); /* of number 0 */

void message_add_number(GByteArray *message, uint32_t field, int64_t value);         /* nothing for 0, the default */
void message_add_present_number(GByteArray *message, uint32_t field, int64_t value); /* 0 too, as a oneof needs */
void message_add_fixed64(GByteArray *message, uint32_t field, uint64_t value);
void message_add_bytes(GByteArray *message, uint32_t field, const void *bytes, size_t length);
void message_add_text(GByteArray *message, uint32_t field, const char *text);

/* Adds a message or a packed field, and empties `part` for the next. */
void message_move(GByteArray *message, uint32_t field, GByteArray *part);
