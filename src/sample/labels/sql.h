/* Takes the data out of an SQL statement, so that what is left may be stored, and is the same each time that it runs.
 *
 * Literals and placeholders become ?, comments go, and an item that repeats in a list is kept once. A server's settings
 * decide how some text reads, such as a backslash before a quote. The result ends in "…" at the first such place. */
#pragma once

#include <stdbool.h>

/* `adapter` is the name of Active Record's class, which tells the dialect. `is_cut`: the statement's end is missing.
 * The result is UTF-8, and the caller frees it. */
char *sql_without_literals(const char *adapter, const char *statement, bool is_cut);

/* The same for a label rule's value, which is "ADAPTER: STATEMENT" and ends in "…" if it was cut. Any other text, such
 * as that of a statement in UTF-16, gives "…" alone. */
char *sql_label(const char *value);
