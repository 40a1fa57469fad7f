/* What the formats for a terminal share. */
#pragma once

#include "format/format.h"
#include "profile/ranking.h"

enum {
    AMOUNT_BYTES = 32
};

/* "1.25s", "3.4MB" or "1200", by the unit of its sample type. */
const char *amount_text(double value, const char *unit, char text[AMOUNT_BYTES]);

double nanoseconds_in(const char *unit); /* 0 unless it is one of time */

double percent_of(int64_t part, int64_t whole); /* 0 of nothing */

/* Adds a line in which nothing can act on a terminal. */
void table_add_line(GString *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds the values of a method or a line, and then `name`. */
void table_add_ranked(GString *table, const struct ranked_method *ranked, const char *unit, int64_t whole,
                      const char *name);

struct table_kind {
    const char *subject; /* of a row */
    uint32_t usual_rows;
    GArray *(*rank)(const struct profile *profile, uint32_t type, const GArray *samples);
    void (*add_row)(GString *table, const struct view *view, const struct ranked_method *ranked, int64_t whole);
};

/* The heading, and then the rows: of the whole profile, or of each group. */
GBytes *table_encode(const struct view *view, const struct table_kind *kind);
