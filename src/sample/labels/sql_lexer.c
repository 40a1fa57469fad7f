#include "sample/labels/sql_lexer.h"

#include <glib.h>
#include <string.h>

#define SYMBOLS "()[]{},;:.+-*/%^&|~!<>=@#"

bool sql_token_is(const struct sql_token *token, const char *text)
{
    return strlen(text) == token->length && g_ascii_strncasecmp(token->text, text, token->length) == 0;
}

static bool is_among(char character, const char *set)
{
    return character && strchr(set, character);
}

static bool is_in_word(char character)
{
    return g_ascii_isalnum(character) || character == '_' || (unsigned char)character >= 0x80;
}

/* Passes the characters of words, and those in `others`. */
static const char *skip_word(const char *at, const char *others)
{
    while (is_in_word(*at) || is_among(*at, others))
        at++;
    return at;
}

/* PostgreSQL's comments nest, and MySQL's do not. MySQL reads strings in those that start with !, M! or +. */
static const char *skip_block_comment(const char *body)
{
    const char *end = strstr(body, "*/");
    if (!end || g_strstr_len(body, end + 1 - body, "/*"))
        return NULL;
    bool holds_code = is_among(*body, "!+") || g_str_has_prefix(body, "M!");
    return holds_code && body + strcspn(body, "'\"`#-") < end ? NULL : end + 2;
}

/* A carriage return alone ends PostgreSQL's comment, and not MySQL's. */
static const char *skip_line_comment(const char *body)
{
    const char *end = body + strcspn(body, "\r\n");
    return end[0] == '\r' && end[1] != '\n' ? NULL : end;
}

/* NULL if the end of a comment is in doubt. */
static const char *skip_space(enum sql_dialect dialect, const char *at)
{
    while (at) {
        if (g_ascii_isspace(*at))
            at++;
        else if (at[0] == '/' && at[1] == '*')
            at = skip_block_comment(at + 2);
        else if (at[0] == '-' && at[1] == '-') /* in MySQL, two signs unless a space follows */
            at = dialect == SQL_POSTGRESQL || g_ascii_isspace(at[2]) ? skip_line_comment(at + 2) : NULL;
        else if (at[0] == '#' && dialect != SQL_POSTGRESQL)
            at = dialect == SQL_MYSQL ? skip_line_comment(at + 1) : NULL;
        else
            break;
    }
    return at;
}

/* Whether a backslash escapes a quote depends on standard_conforming_strings or NO_BACKSLASH_ESCAPES. So does whether
 * it is itself escaped, and in Shift JIS or GBK the byte may be half of a character. */
static enum sql_token_kind read_string(const char **at)
{
    char quote = **at;
    while (**at == quote) {
        const char *end = strchr(*at + 1, quote);
        if (!end)
            return SQL_UNPAIRED;
        if (end[-1] == '\\')
            return SQL_DOUBT;
        *at = end + 1;
    }
    return is_in_word(**at) ? SQL_UNPAIRED : SQL_STRING;
}

static enum sql_token_kind read_dollar_quoted(const char **at)
{
    const char *tag_end = skip_word(*at + 1, "");
    if (*tag_end != '$')
        return SQL_DOUBT;
    size_t length = (size_t)(tag_end + 1 - *at);
    const char *end = memmem(tag_end + 1, strlen(tag_end + 1), *at, length);
    if (!end)
        return SQL_UNPAIRED;
    *at = end + length;
    return SQL_STRING;
}

/* The end of a quoted name; NULL if it holds more than names do. */
static const char *skip_quoted_name(const char *at)
{
    const char *end = skip_word(at + 1, " $.-");
    return *end == *at && g_utf8_validate(at, end - at, NULL) ? end + 1 : NULL;
}

static enum sql_token_kind read_quoted_name(const char **at)
{
    *at = skip_quoted_name(*at);
    return *at ? SQL_QUOTED_NAME : SQL_DOUBT;
}

/* "x" is a name in PostgreSQL, and a string in MySQL. In SQLite it is either, unless a dot joins it to another name or
 * it stands for a table. */
static enum sql_token_kind read_double_quoted(enum sql_dialect dialect, const struct sql_token *previous,
                                              const char **at)
{
    const char *end = skip_quoted_name(*at);
    bool is_qualified = end && (*end == '.' || sql_token_is(previous, "."));
    bool is_table = end && *end != '"' && previous->precedes_table;
    bool is_name = dialect == SQL_POSTGRESQL || (dialect == SQL_OTHER && (is_qualified || is_table));
    return is_name ? read_quoted_name(at) : read_string(at);
}

static bool starts_number(const char *at)
{
    return g_ascii_isdigit(at[at[0] == '.']);
}

/* Tells the sign in `a = -1` from the operator in `a-1` and `a - 1`. */
static bool starts_signed_number(const struct sql_token *previous, const char *at)
{
    bool joins_operand = at == previous->text + previous->length && previous->length > 0 &&
                         (previous->kind != SQL_SYMBOL || is_among(*previous->text, ")]"));
    return is_among(*at, "+-") && starts_number(at + 1) && !joins_operand;
}

/* Letters are taken too, for 0xFF, 1_000 and 1e-9. A $ after them may be in a name, or may open a string. */
static enum sql_token_kind read_number(const char **at)
{
    do
        *at = skip_word(*at + 1, ".");
    while (is_among(**at, "+-") && is_among((*at)[-1], "eE") && g_ascii_isdigit((*at)[1]));
    return **at == '$' ? SQL_DOUBT : SQL_NUMBER;
}

/* A string's prefix is part of it: E'', N'', x'', b'', U&'' and _utf8''. Oracle's q'[…]' has no rule for quotes. */
static enum sql_token_kind read_word(const char **at)
{
    const char *start = *at, *end = skip_word(start, "$");
    bool is_letter = end == start + 1;
    if (is_letter && is_among(*start, "uU") && g_str_has_prefix(end, "&'"))
        end++;
    *at = end;
    if (*end == '\'' && is_among(end[-1], "qQ"))
        return SQL_DOUBT;
    if (is_among(*end, "'") && (is_letter || *start == '_'))
        return read_string(at);
    return g_utf8_validate(start, end - start, NULL) ? SQL_WORD : SQL_DOUBT;
}

static enum sql_token_kind read_token(enum sql_dialect dialect, const struct sql_token *previous, const char **at)
{
    char first = **at;
    if (starts_number(*at) || starts_signed_number(previous, *at) || (first == '$' && starts_number(*at + 1)))
        return read_number(at);
    if (is_in_word(first))
        return read_word(at);
    switch (first) {
    case '\0':
        return SQL_END;
    case '\'':
        return read_string(at);
    case '"':
        return read_double_quoted(dialect, previous, at);
    case '`':
        return dialect == SQL_MYSQL ? read_quoted_name(at) : SQL_DOUBT;
    case '$':
        return dialect == SQL_POSTGRESQL ? read_dollar_quoted(at) : SQL_DOUBT;
    case '?':
        ++*at;
        return SQL_NUMBER;
    default:
        ++*at;
        /* SQLite and SQL Server quote names in brackets. */
        return is_among(first, SYMBOLS) && (first != '[' || dialect == SQL_POSTGRESQL) ? SQL_SYMBOL : SQL_DOUBT;
    }
}

/* The standard's functions that take a value after FROM. */
static bool opens_call_with_from(const struct sql_token *previous, const struct sql_token *token)
{
    static const char *const NAMES[] = {"EXTRACT", "OVERLAY", "SUBSTR", "SUBSTRING", "TRIM"};
    for (size_t index = 0; sql_token_is(token, "(") && index < G_N_ELEMENTS(NAMES); index++)
        if (sql_token_is(previous, NAMES[index]))
            return true;
    return false;
}

/* A value follows IS DISTINCT FROM. */
static bool precedes_table(const struct sql_token *previous, const struct sql_token *token)
{
    if (sql_token_is(token, "FROM"))
        return !token->in_call && !sql_token_is(previous, "DISTINCT");
    return sql_token_is(token, "JOIN") || sql_token_is(token, "INTO") || sql_token_is(token, "UPDATE");
}

struct sql_token sql_next_token(enum sql_dialect dialect, const struct sql_token *previous)
{
    const char *from = previous->text + previous->length;
    const char *start = skip_space(dialect, from), *end = start;
    if (!start)
        return (struct sql_token){.kind = SQL_DOUBT, .text = from};
    enum sql_token_kind kind = read_token(dialect, previous, &end);
    bool has_text = kind != SQL_DOUBT && kind != SQL_UNPAIRED;
    struct sql_token token = {
        .kind = kind, .text = start, .length = has_text ? (size_t)(end - start) : 0, .follows_space = start != from};
    token.in_call = previous->in_call || opens_call_with_from(previous, &token);
    token.precedes_table = precedes_table(previous, &token);
    return token;
}
