/* Splits SQL into tokens, as far as every server that may have been sent it would split it the same way. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum sql_dialect {
    SQL_OTHER,
    SQL_POSTGRESQL,
    SQL_MYSQL
};

enum sql_token_kind {
    SQL_END,
    SQL_DOUBT,    /* nothing from here on is known to be outside a literal */
    SQL_UNPAIRED, /* a quote that does not close where one can */
    SQL_STRING,
    SQL_NUMBER, /* or a placeholder */
    SQL_WORD,
    SQL_QUOTED_NAME,
    SQL_SYMBOL, /* one character */
};

struct sql_token {
    enum sql_token_kind kind;
    const char *text;
    size_t length;
    bool follows_space; /* or a comment */
    bool precedes_table;
    bool in_call; /* it may be inside one such as TRIM(a FROM b) */
};

/* The token after `previous`. For the first, that is an empty one at the statement's start. */
struct sql_token sql_next_token(enum sql_dialect dialect, const struct sql_token *previous);

/* In any letter case. */
bool sql_token_is(const struct sql_token *token, const char *text);
