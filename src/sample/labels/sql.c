#include "sample/labels/sql.h"

#include "sample/labels/sql_lexer.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define DEEPEST_NESTING 100
#define CUT_MARK "…"

/* What stands between one pair of brackets, or outside any. Items are parted by a comma, OR or WHEN. The offsets are
 * into the result. */
struct list {
    size_t separator; /* where the latest one starts, with its space; 0 before the first */
    size_t item;      /* where what follows it starts */
    size_t repeat;    /* where an item was last dropped */
    bool has_rows;    /* it follows VALUES */
};

struct result {
    GString *text;
    struct list lists[DEEPEST_NESTING + 1];
    size_t depth;
    size_t first_string; /* where it starts, or SIZE_MAX */
};

static enum sql_dialect dialect_of(const char *adapter)
{
    static const struct {
        const char *name;
        enum sql_dialect dialect;
    } ADAPTERS[] = {{"mysql", SQL_MYSQL},        {"trilogy", SQL_MYSQL},        {"postgres", SQL_POSTGRESQL},
                    {"postgis", SQL_POSTGRESQL}, {"cockroach", SQL_POSTGRESQL}, {"redshift", SQL_POSTGRESQL}};
    const char *colon = strrchr(adapter, ':');
    for (size_t index = 0; index < G_N_ELEMENTS(ADAPTERS); index++)
        if (strcasestr(colon ? colon : adapter, ADAPTERS[index].name))
            return ADAPTERS[index].dialect;
    return SQL_OTHER;
}

static bool is_either(const struct sql_token *token, const char *one, const char *other)
{
    return sql_token_is(token, one) || sql_token_is(token, other);
}

/* NULL and DEFAULT stand among a row's values, and would make each pattern of them a statement of its own. */
static bool is_value(const struct sql_token *previous, const struct sql_token *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || is_either(token, "TRUE", "FALSE") ||
           (sql_token_is(token, "NULL") && !is_either(previous, "IS", "NOT")) ||
           (sql_token_is(token, "DEFAULT") && is_either(previous, "(", ","));
}

static bool is_separator(const struct sql_token *token)
{
    return sql_token_is(token, ",") || is_either(token, "OR", "WHEN");
}

/* An item goes on after an operator, and after AND, THEN or AS. */
static bool may_end_item(const struct sql_token *token)
{
    return token->kind == SQL_WORD ? !sql_token_is(token, "AND") && !is_either(token, "THEN", "AS")
                                   : is_either(token, ",", ";") || is_either(token, ")", "]");
}

/* Whether the list's latest item is a further row, or has a value and reads as the text before its separator does. */
static bool repeats(const GString *text, const struct list *list)
{
    if (!list->separator)
        return false;
    const char *item = text->str + list->item + (text->str[list->item] == ' ');
    size_t length = (size_t)(text->str + text->len - item);
    if (list->has_rows && item[0] == '(')
        return true;
    if (length == 0 || length >= list->separator)
        return false;
    const char *before = text->str + list->separator - length;
    return strchr(" ([", before[-1]) && memcmp(before, item, length) == 0 && memchr(item, '?', length);
}

static void drop_repeat(struct result *result)
{
    struct list *list = &result->lists[result->depth];
    if (!repeats(result->text, list))
        return;
    g_string_truncate(result->text, list->separator);
    list->repeat = list->separator;
    list->separator = 0;
}

/* Spaces at commas and brackets are made uniform, so that items compare equal. */
static bool needs_space(const struct sql_token *previous, const struct sql_token *token)
{
    if (previous->length == 0 || is_either(previous, "(", "[") || sql_token_is(token, ",") ||
        is_either(token, ")", "]"))
        return false;
    return token->follows_space || sql_token_is(previous, ",");
}

/* False if brackets nest too deeply. */
static bool append(struct result *result, const struct sql_token *previous, const struct sql_token *token)
{
    if (may_end_item(token))
        drop_repeat(result);
    GString *text = result->text;
    size_t start = text->len;
    if (needs_space(previous, token))
        g_string_append_c(text, ' ');
    if (token->kind == SQL_STRING)
        result->first_string = MIN(result->first_string, start);
    if (is_value(previous, token))
        g_string_append_c(text, '?');
    else
        g_string_append_len(text, token->text, (gssize)token->length);

    struct list *list = &result->lists[result->depth];
    if (is_separator(token)) {
        list->separator = start;
        list->item = text->len;
    } else if (token->kind == SQL_WORD) {
        list->has_rows = sql_token_is(token, "VALUES");
    } else if (is_either(token, "(", "[")) {
        if (result->depth == DEEPEST_NESTING)
            return false;
        result->lists[++result->depth] = (struct list){0};
    } else if (is_either(token, ")", "]") && result->depth > 0) {
        result->depth--;
    }
    return true;
}

/* A long list is cut at a place that depends on its values, so the item that was being read is left out. */
static void drop_unfinished_repeat(struct result *result)
{
    for (size_t depth = 0; depth <= result->depth; depth++) {
        const struct list *list = &result->lists[depth];
        if (list->repeat && list->repeat == list->separator) {
            g_string_truncate(result->text, list->repeat);
            return;
        }
    }
    drop_repeat(result);
}

char *sql_without_literals(const char *adapter, const char *statement, bool is_cut)
{
    enum sql_dialect dialect = dialect_of(adapter);
    struct result result = {.text = g_string_new(NULL), .first_string = SIZE_MAX};
    struct sql_token previous = {.text = statement}, token;
    for (;; previous = token) {
        token = sql_next_token(dialect, &previous);
        bool may_be_cut = is_cut && token.text[token.length] == '\0';
        if (token.length == 0 || may_be_cut || !append(&result, &previous, &token))
            break;
    }

    if (token.kind == SQL_END && !is_cut) {
        drop_repeat(&result);
        return g_string_free(result.text, FALSE);
    }
    drop_unfinished_repeat(&result);
    /* An app that interpolates a value with a quote in it turns the rest of that value into words. */
    if (token.kind == SQL_UNPAIRED && !is_cut)
        g_string_truncate(result.text, MIN(result.first_string, result.text->len));
    g_string_append(result.text, result.text->len ? " " CUT_MARK : CUT_MARK);
    return g_string_free(result.text, FALSE);
}

char *sql_label(const char *value)
{
    size_t adapter_length = strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_:");
    if (adapter_length == 0 || !g_str_has_prefix(value + adapter_length - 1, ": "))
        return g_strdup(CUT_MARK);
    g_autofree char *adapter = g_strndup(value, adapter_length - 1);
    const char *rest = value + adapter_length + 1;
    bool is_cut = g_str_has_suffix(rest, CUT_MARK);
    g_autofree char *statement = g_strndup(rest, strlen(rest) - (is_cut ? strlen(CUT_MARK) : 0));
    return sql_without_literals(adapter, statement, is_cut);
}
