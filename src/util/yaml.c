#include "util/yaml.h"

#include <string.h>
#include <yaml.h>

enum {
    MAX_DEPTH = 16
};

struct builder {
    yaml_parser_t parser;
    const char *bytes;
    struct item *root;
    struct item *open[MAX_DEPTH];
    char *open_anchors[MAX_DEPTH]; /* named only once they are closed, so that none can hold itself */
    uint32_t depth;
    GHashTable *anchors;
    uint32_t line;
};

static void clear_item(gpointer data)
{
    struct item *item = data;
    g_free(item->text);
    g_ptr_array_unref(item->keys);
    g_ptr_array_unref(item->values);
}

void item_unref(gpointer item)
{
    g_rc_box_release_full(item, clear_item);
}

static struct item *item_new(enum item_kind kind, uint32_t line, const char *text)
{
    struct item *item = g_rc_box_new(struct item);
    *item = (struct item){kind, line, g_strdup(text), g_ptr_array_new_with_free_func(item_unref),
                          g_ptr_array_new_with_free_func(item_unref)};
    return item;
}

/* Takes the item. */
static bool attach(struct builder *builder, struct item *item, GError **error)
{
    struct item *parent = builder->depth ? builder->open[builder->depth - 1] : NULL;
    if (parent) {
        bool is_key = parent->kind == ITEM_MAP && parent->keys->len == parent->values->len;
        g_ptr_array_add(is_key ? parent->keys : parent->values, item);
        return !is_key || item->kind == ITEM_TEXT || fail(error, "a key must be a word");
    }
    if (builder->root->kind == ITEM_NOTHING) {
        item_unref(builder->root);
        builder->root = item;
        return true;
    }
    g_autoptr(Item) another = item;
    return another->kind == ITEM_NOTHING || fail(error, "a second document starts here; remove the --- above it");
}

static void remember(struct builder *builder, const char *anchor, struct item *item)
{
    if (anchor)
        g_hash_table_insert(builder->anchors, g_strdup(anchor), g_rc_box_acquire(item));
}

static bool add_scalar(struct builder *builder, const yaml_event_t *event, GError **error)
{
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return fail(error, "a value holds a NUL");
    bool nothing = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!text[0] || strcmp(text, "~") == 0 || g_ascii_strcasecmp(text, "null") == 0);
    struct item *item = item_new(nothing ? ITEM_NOTHING : ITEM_TEXT, builder->line, nothing ? "" : text);
    remember(builder, (const char *)event->data.scalar.anchor, item);
    return attach(builder, item, error);
}

static bool open_collection(struct builder *builder, enum item_kind kind, const yaml_char_t *anchor, GError **error)
{
    if (builder->depth == MAX_DEPTH)
        return fail(error, "it is nested more than %d deep", MAX_DEPTH);
    struct item *item = item_new(kind, builder->line, "");
    if (!attach(builder, item, error))
        return false;
    builder->open_anchors[builder->depth] = g_strdup((const char *)anchor);
    builder->open[builder->depth++] = item;
    return true;
}

static void close_collection(struct builder *builder)
{
    builder->depth--;
    g_autofree char *anchor = builder->open_anchors[builder->depth];
    remember(builder, anchor, builder->open[builder->depth]);
}

static bool take_event(struct builder *builder, const yaml_event_t *event, GError **error)
{
    builder->line = (uint32_t)event->start_mark.line + 1;
    if (event->type == YAML_SCALAR_EVENT)
        return add_scalar(builder, event, error);
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return open_collection(builder, ITEM_LIST, event->data.sequence_start.anchor, error);
    if (event->type == YAML_MAPPING_START_EVENT)
        return open_collection(builder, ITEM_MAP, event->data.mapping_start.anchor, error);
    if (event->type == YAML_ALIAS_EVENT) {
        struct item *named = g_hash_table_lookup(builder->anchors, event->data.alias.anchor);
        return named ? attach(builder, g_rc_box_acquire(named), error)
                     : fail(error, "this alias names no earlier anchor; put quotes round a value that starts with *");
    }
    if (builder->depth > 0 && (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT))
        close_collection(builder);
    return true;
}

static bool complain(struct builder *builder, GError **error)
{
    const yaml_parser_t *parser = &builder->parser;
    builder->line = (uint32_t)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        for (size_t at = 0; at < parser->problem_offset; at++)
            builder->line += builder->bytes[at] == '\n';
        return fail(error, "this is not UTF-8 text (%s); save the file as UTF-8", parser->problem);
    }
    const char *problem = parser->problem ? parser->problem : "out of memory";
    bool maybe_tab = strstr(problem, "tab") || strstr(problem, "cannot start any token");
    g_autofree char *context =
        parser->context ? g_strdup_printf(", %s from line %zu", parser->context, parser->context_mark.line + 1) : NULL;
    return fail(error, "this is not valid YAML (%s%s)%s", problem, context ? context : "",
                maybe_tab ? "; indent with spaces, not tabs, and put quotes round odd values" : "");
}

static bool build(struct builder *builder, GError **error)
{
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&builder->parser, &event))
            return complain(builder, error);
        bool taken = take_event(builder, &event, error);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (!taken)
            return false;
    }
    return true;
}

struct item *item_parse(const char *bytes, size_t length, uint32_t *line, GError **error)
{
    struct builder builder = {.bytes = bytes, .root = item_new(ITEM_NOTHING, 1, "")};
    builder.anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, item_unref);
    yaml_parser_initialize(&builder.parser);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)bytes, length);
    if (!build(&builder, error))
        g_clear_pointer(&builder.root, item_unref);
    while (builder.depth > 0)
        g_free(builder.open_anchors[--builder.depth]);
    yaml_parser_delete(&builder.parser);
    g_hash_table_unref(builder.anchors);
    *line = builder.line;
    return builder.root;
}
