/* Tables for a terminal: the formats `top` and `lines`, and their columns for other tables. */
#pragma once

#include "format/amounts.h"
#include "format/format.h"

/* Adds a line in which nothing can act on a terminal. */
void table_add_line(GString *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Each adds one column, and no newline: a value with its margin and share, or a title as wide as that. */
void table_add_value(GString *table, const struct ranker *ranker, struct sampled_sum part);
void table_add_title(GString *table, const struct ranker *ranker, const char *title);

/* Adds a line with the values of a method or a line, and then `name`. */
void table_add_ranked(GString *table, const struct ranker *ranker, const struct ranked_method *ranked,
                      const char *name);

void table_add_heading(GString *table, const struct view *view,
                       const struct ranker *ranker);  /* the total, and filters */
void table_add_left_out(GString *table, guint count); /* of rows; nothing for 0 */
