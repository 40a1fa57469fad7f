/* A small YAML document as a tree that remembers its lines, through LibYAML. */
#pragma once

#include "util/errors.h"

enum item_kind {
    ITEM_NOTHING, /* an empty value, ~ or null */
    ITEM_TEXT,
    ITEM_LIST,
    ITEM_MAP,
};

struct item {
    enum item_kind kind;
    uint32_t line;     /* from 1 */
    char *text;        /* "" unless it is ITEM_TEXT */
    GPtrArray *keys;   /* a map's, each an ITEM_TEXT */
    GPtrArray *values; /* a map's or a list's; aliases share theirs */
};

/* UTF-8, or with a byte-order mark UTF-8 or UTF-16. On failure `line` says where. */
struct item *item_parse(const char *bytes, size_t length, uint32_t *line, GError **error);
void item_unref(gpointer item);

typedef struct item Item;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Item, item_unref)
