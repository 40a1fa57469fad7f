#include "sample/rules/rule_steps.h"

#include "walk/objects/known_names.h"

#include <string.h>

#define PATH_FORMS ".@ivar, [\"key\"], [:key], [0], .class, .literal or .source_file(@ivar)"

enum {
    MAX_INDEX_DIGITS = 9
};

struct parser {
    struct walk *walk;
    GArray *steps;
    const char *at;
    uint32_t pieces;
};

void rule_add_step(GArray *steps, enum label_operation operation, uint32_t operand, uint64_t word)
{
    struct label_step step = {.word = word, .operation = (uint16_t)operation, .operand = (uint16_t)operand};
    g_array_append_val(steps, step);
}

static void put_text(struct description *description, enum text_slot slot, const char *text, size_t length)
{
    description->texts[slot] = (struct text){.start = (uint16_t)description->byte_count, .length = (uint16_t)length};
    memset(description->bytes + description->byte_count, 0, LABEL_MAX_NAME_BYTES);
    memcpy(description->bytes + description->byte_count, text, length);
    description->byte_count += (uint32_t)length;
}

static bool check_length(const char *name, size_t length, GError **error)
{
    return length <= LABEL_MAX_NAME_BYTES ||
           fail(error, "the name \"%.32s…\" is over %d bytes long", name, LABEL_MAX_NAME_BYTES);
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (!g_ascii_isdigit(text[0]) && (g_ascii_isalnum(text[length]) || text[length] == '_' || text[length] & 0x80))
        length++;
    return length;
}

/* Constants, joined by "::". */
static size_t owner_length(const char *text)
{
    size_t length = g_ascii_islower(text[0]) ? 0 : name_length(text);
    while (length && g_str_has_prefix(text + length, "::") && name_length(text + length + 2))
        length += 2 + name_length(text + length + 2);
    return length;
}

bool rule_method_hash(struct walk *walk, struct label_program *program, const char *method, uint64_t *hash,
                      GError **error)
{
    size_t owner = owner_length(method);
    if (!owner || (method[owner] != '#' && method[owner] != '.') || !method[owner + 1] ||
        strpbrk(method + owner + 1, " #.:("))
        return fail(error, "\"%.64s\" is no method; write it as a profile does: Shop::Cart#total or Shop::Cart.load",
                    method);
    const char *name = method + owner + 1;
    if (!check_length(method, owner, error) || !check_length(name, strlen(name), error))
        return false;
    walk_begin_description(walk, RECORD_FRAME);
    put_text(&walk->description, TEXT_OWNER, method, owner);
    put_text(&walk->description, TEXT_NAME, name, strlen(name));
    walk->description.flags = method[owner] == '.' ? FRAME_SINGLETON : 0;
    program->name_lengths |= 1ULL << strlen(name) % 64;
    *hash = walk_method_hash(walk);
    return true;
}

static bool skip(struct parser *parser, const char *text)
{
    bool found = g_str_has_prefix(parser->at, text);
    parser->at += found ? strlen(text) : 0;
    return found;
}

static bool skip_word(struct parser *parser, const char *text)
{
    return g_str_has_prefix(parser->at, text) && name_length(parser->at + strlen(text) - 1) == 1 && skip(parser, text);
}

static bool expected(const struct parser *parser, const char *what, GError **error)
{
    return *parser->at ? fail(error, "expected %s at \"%.32s\"", what, parser->at)
                       : fail(error, "expected %s at the end of the value", what);
}

/* Adds a step for the next `length` bytes, which `closing` must follow. `flip` is for a Symbol. */
static bool add_name(struct parser *parser, enum label_operation operation, size_t length, uint64_t flip,
                     const char *closing, GError **error)
{
    if (!length)
        return expected(parser, "a name", error);
    if (!check_length(parser->at, length, error))
        return false;
    walk_begin_description(parser->walk, RECORD_LABEL);
    put_text(&parser->walk->description, TEXT_NAME, parser->at, length);
    rule_add_step(parser->steps, operation, 0, walk_word_of_copy(parser->walk) ^ flip);
    parser->at += length;
    return skip(parser, closing) || expected(parser, closing, error);
}

static bool add_ivar(struct parser *parser, enum label_operation operation, const char *closing, GError **error)
{
    if (*parser->at != '@' || !name_length(parser->at + 1))
        return expected(parser, "an instance variable", error);
    return add_name(parser, operation, 1 + name_length(parser->at + 1), 0, closing, error);
}

static bool add_plain(struct parser *parser, enum label_operation operation, uint64_t word)
{
    rule_add_step(parser->steps, operation, 0, word);
    return true;
}

static bool add_subscript(struct parser *parser, GError **error)
{
    if (skip(parser, "\""))
        return add_name(parser, STEP_KEY, strcspn(parser->at, "\""), 0, "\"]", error);
    if (skip(parser, "'"))
        return add_name(parser, STEP_KEY, strcspn(parser->at, "'"), 0, "']", error);
    if (skip(parser, ":"))
        return add_name(parser, STEP_KEY, name_length(parser->at), UINT64_MAX, "]", error);
    size_t digits = strspn(parser->at, "0123456789");
    if (!digits || digits > MAX_INDEX_DIGITS)
        return expected(parser, "\"key\", :key or an index from 0", error);
    add_plain(parser, STEP_INDEX, g_ascii_strtoull(parser->at, NULL, 10));
    parser->at += digits;
    return skip(parser, "]") || expected(parser, "]", error);
}

static bool add_link(struct parser *parser, GError **error)
{
    if (skip(parser, "["))
        return add_subscript(parser, error);
    if (skip(parser, ".source_file("))
        return add_ivar(parser, STEP_SOURCE_FILE, ")", error);
    if (skip_word(parser, ".class"))
        return add_plain(parser, STEP_CLASS, 0);
    if (skip_word(parser, ".literal"))
        return add_plain(parser, STEP_LITERAL, 0);
    if (g_str_has_prefix(parser->at, ".@") && skip(parser, "."))
        return add_ivar(parser, STEP_IVAR, "", error);
    if (*parser->at == '.' && name_length(parser->at + 1))
        return fail(error, "a rule cannot call the method %.*s; a path goes on with " PATH_FORMS,
                    (int)MIN(name_length(parser->at + 1), 64), parser->at + 1);
    return expected(parser, "} or one of " PATH_FORMS, error);
}

static bool add_root(struct parser *parser, GError **error)
{
    if (skip_word(parser, "self"))
        return add_plain(parser, STEP_SELF, 0);
    if (!name_length(parser->at) || g_ascii_isupper(*parser->at))
        return expected(parser, "self, an argument or a local variable", error);
    return add_name(parser, STEP_LOCAL, name_length(parser->at), 0, "", error);
}

bool rule_add_root(struct walk *walk, GArray *steps, const char *root, GError **error)
{
    struct parser parser = {walk, steps, root, 0};
    return add_root(&parser, error) &&
           (!*parser.at || fail(error, "\"%.64s\" must be only self, an argument or a local variable", root));
}

static bool add_path(struct parser *parser, GError **error)
{
    bool valid = *parser->at == '@' ? add_plain(parser, STEP_SELF, 0) && add_ivar(parser, STEP_IVAR, "", error)
                                    : add_root(parser, error);
    while (valid && !skip(parser, "}"))
        valid = add_link(parser, error);
    return valid && add_plain(parser, STEP_PIECE, 0);
}

static void add_text(struct parser *parser)
{
    uint64_t bytes = 0;
    size_t length = 0;
    while (length < sizeof(bytes) && parser->at[length] && parser->at[length] != '{')
        length++;
    memcpy(&bytes, parser->at, length);
    rule_add_step(parser->steps, STEP_TEXT, (uint32_t)length, bytes);
    parser->at += length;
}

bool rule_add_pieces(struct walk *walk, GArray *steps, const char *value, GError **error)
{
    struct parser parser = {walk, steps, value, 0};
    while (*parser.at) {
        if (++parser.pieces > LABEL_MAX_PIECES)
            return fail(error, "a value may have %d parts, where each path and each 8 bytes of text is one",
                        LABEL_MAX_PIECES);
        if (!skip(&parser, "{"))
            add_text(&parser);
        else if (!add_path(&parser, error))
            return false;
    }
    return true;
}
