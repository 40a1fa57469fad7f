/* The input's first byte chooses a server and its settings, and the rest is a statement. A plain lexer for that one
 * server says which bytes are data. No Z or 7 among those may be in the result. */
#include "targets.h"

#include "sample/labels/sql.h"

#include <stdlib.h>

#define MARKS "Z7"

static const struct server {
    const char *adapter;
    const char *string_quotes;
    const char *name_quotes;
    bool is_postgresql;
    bool is_mysql;
} SERVERS[] = {
    {"PostgreSQLAdapter", "'", "\"", .is_postgresql = true}, {"Mysql2Adapter", "'\"", "`", .is_mysql = true},
    {"TrilogyAdapter", "'", "`\"", .is_mysql = true}, /* with ANSI_QUOTES */
    {"SQLite3Adapter", "'", "`\"[", .is_mysql = false},      {"UnknownAdapter", "'", "\"", .is_postgresql = true},
    {"UnknownAdapter", "'", "`\"", .is_mysql = true},
};

static const char *after_word(const char *at, bool takes_dollars)
{
    while (g_ascii_isalnum(*at) || *at == '_' || (uint8_t)*at >= 0x80 || (takes_dollars && *at == '$'))
        at++;
    return at;
}

static const char *after_quoted(const char *at, bool has_escapes)
{
    int quote = *at == '[' ? ']' : *at;
    for (at++; *at; at++) {
        if (at[1] && ((has_escapes && *at == '\\') || (*at == quote && at[1] == quote && quote != ']')))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

static const char *after_block_comment(const char *at, bool nests)
{
    size_t depth = 1;
    for (at += 2; *at && depth > 0; at++) {
        if (g_str_has_prefix(at, "*/")) {
            depth--;
            at++;
        } else if (nests && g_str_has_prefix(at, "/*")) {
            depth++;
            at++;
        }
    }
    return at;
}

/* The end of the literal or comment that starts here, or NULL. */
static const char *after_data(const struct server *server, bool has_escapes, const char *at)
{
    if (strchr(server->string_quotes, *at))
        return after_quoted(at, has_escapes);
    if (server->is_postgresql && g_ascii_tolower(*at) == 'e' && at[1] == '\'')
        return after_quoted(at + 1, true);
    if (g_str_has_prefix(at, "/*"))
        return after_block_comment(at, server->is_postgresql);
    if ((g_str_has_prefix(at, "--") && (!server->is_mysql || (uint8_t)at[2] <= ' ')) ||
        (server->is_mysql && *at == '#'))
        return at + strcspn(at, server->is_postgresql ? "\r\n" : "\n");
    if (g_ascii_isdigit(*at))
        return at + strspn(at, "0123456789");
    if (server->is_postgresql && *at == '$' && !g_ascii_isdigit(at[1]) && *after_word(at + 1, false) == '$') {
        g_autofree char *tag = g_strndup(at, (gsize)(after_word(at + 1, false) + 1 - at));
        const char *end = strstr(at + strlen(tag), tag);
        return end ? end + strlen(tag) : at + strlen(at);
    }
    return NULL;
}

static size_t count_marks(const char *at, const char *end)
{
    size_t count = 0;
    for (; at < end; at++)
        count += strchr(MARKS, *at) != NULL;
    return count;
}

static size_t count_marks_in_code(const struct server *server, bool has_escapes, const char *at)
{
    size_t count = 0;
    while (*at) {
        const char *end = after_data(server, has_escapes, at);
        if (!end) {
            if (strchr(server->name_quotes, *at))
                end = after_quoted(at, false);
            else
                end = after_word(at, false) > at ? after_word(at, true) : at + 1;
            count += count_marks(at, end);
        }
        at = end;
    }
    return count;
}

int fuzz_sql(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint64_t choice = take(&input, 1);
    const struct server *server = &SERVERS[(choice >> 2) % G_N_ELEMENTS(SERVERS)];
    g_autofree char *statement = g_strndup(input.size ? (const char *)input.data : "", input.size);
    g_autofree char *result = sql_without_literals(server->adapter, statement, choice & 1);
    if (!g_utf8_validate(result, -1, NULL) || strchr(result, '\'') ||
        count_marks(result, result + strlen(result)) > count_marks_in_code(server, choice & 2, statement))
        abort();
    return 0;
}
