/* The forms in which a comparison is reported. Each has a file of its own. */
#pragma once

#include "diff/comparison.h"
#include "format/table.h"

struct verdict_format {
    const char *name;
    const char *extension;
    GBytes *(*encode)(const struct comparison *comparison);
};

const struct verdict_format *verdict_format_named(const char *name, GError **error);
const struct verdict_format *verdict_format_for_path(const char *path, GError **error);

GBytes *verdict_text(const struct comparison *comparison);
GBytes *verdict_json(const struct comparison *comparison);
GBytes *verdict_markdown(const struct comparison *comparison);
GBytes *verdict_junit(const struct comparison *comparison);
GBytes *verdict_html(const struct comparison *comparison);

const struct change *verdict_lead(const struct comparison *comparison);    /* of a regression, where it starts */
const struct change *verdict_typical(const struct comparison *comparison); /* nearest to a tenth of the base, or NULL */

/* Words that the formats share. The caller frees them. */
char *verdict_headline(const struct comparison *comparison);
char *verdict_growth(const struct comparison *comparison, const struct change *change);
char *verdict_reason(const struct comparison *comparison); /* why there is no decision, or NULL */
char *verdict_filter(const struct comparison *comparison); /* "filtered by …", or NULL */
char *verdict_method(const struct comparison *comparison); /* what was compared and how, and what growth would show */

/* A change as the cells of a table. */
struct cells {
    char base[AMOUNT_BYTES];
    char new[AMOUNT_BYTES];
    char change[AMOUNT_BYTES];
    char noise[AMOUNT_BYTES]; /* one standard error */
    const char *finding;
};

struct cells verdict_cells(const struct comparison *comparison, const struct change *change);

/* Of const struct change: those worth a row in a table, with the total last. `omitted` gets how many regressions are
 * not. */
GPtrArray *verdict_rows(const struct comparison *comparison, uint32_t *omitted);
