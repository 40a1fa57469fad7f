/* What the formats for a terminal share. */
#pragma once

#include "format/format.h"
#include "profile/analysis/ranking.h"

enum {
    AMOUNT_BYTES = 32
};

/* "1.25s", "3.4MB" or "1200", by the unit of its sample type. */
const char *amount_text(double value, const char *unit, char text[AMOUNT_BYTES]);

double nanoseconds_in(const char *unit); /* 0 unless it is one of time */

/* A part of a whole, with no more digits than its error leaves. A margin is two standard errors, as "±8MB" or, in
 * points of the share, "±3%". It is empty if there is no error. */
struct estimate_text {
    char amount[AMOUNT_BYTES];
    char margin[AMOUNT_BYTES];
    char share[AMOUNT_BYTES];
    char share_margin[AMOUNT_BYTES];
};

struct estimate_text estimate_text(struct sampled_sum part, struct sampled_sum whole, const char *unit);
char *estimate_phrase(struct sampled_sum sum, const char *unit); /* "23MB ±8MB" */

/* Adds a line in which nothing can act on a terminal. */
void table_add_line(GString *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* What the rows of a table are parts of. */
struct table_basis {
    struct ranker *ranker;
    struct sampled_sum whole;
    const char *unit;
};

struct table_basis table_basis_of(const struct profile *profile, uint32_t type);
void table_basis_clear(struct table_basis *basis);

typedef struct table_basis TableBasis;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TableBasis, table_basis_clear)

/* Each adds one column, and no newline: a value with its margin and share, or a title as wide as that. */
void table_add_value(GString *table, const struct table_basis *basis, struct sampled_sum part);
void table_add_title(GString *table, const struct table_basis *basis, const char *title);

/* Adds a line with the values of a method or a line, and then `name`. */
void table_add_ranked(GString *table, const struct table_basis *basis, const struct ranked_method *ranked,
                      const char *name);

struct table_kind {
    const char *subject; /* of a row */
    uint32_t usual_rows;
    GArray *(*rank)(struct ranker *ranker, const GArray *samples);
    void (*add_row)(GString *table, const struct view *view, const struct table_basis *basis,
                    const struct ranked_method *ranked);
};

/* The heading, and then the rows: of the whole profile, or of each group. */
GBytes *table_encode(const struct view *view, const struct table_kind *kind);
