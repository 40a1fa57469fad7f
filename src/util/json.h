/* JSON, through Jansson. */
#pragma once

#include "util/errors.h"

#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Reads a document as editors and shells save it: UTF-8, or with a byte-order mark UTF-8 or UTF-16. */
json_t *json_parse(const char *bytes, size_t length, GError **error);

/* Takes the value, and gives its text: indented, ASCII so that it is safe in a terminal, and ending in a newline. */
char *json_finish(json_t *value);

/* The same, to stdout. */
void json_print(json_t *value);

/* Takes any value, and adds its text: ASCII and without spaces, for documents that are too large to build whole. */
void json_append(GString *text, json_t *value);

static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline json_int_t json_number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
