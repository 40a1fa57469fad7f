/* The sentences and table cells that the formats of a comparison share. */
#pragma once

#include "diff/comparison.h"
#include "format/amounts.h"

const struct change *verdict_lead(const struct comparison *comparison);    /* of a regression, where it starts */
const struct change *verdict_typical(const struct comparison *comparison); /* nearest to a tenth of the base, or NULL */

/* The caller frees these. */
char *verdict_headline(const struct comparison *comparison);
char *verdict_growth(const struct comparison *comparison, const struct change *change);
char *verdict_reason(const struct comparison *comparison); /* why there is no decision, or NULL */
char *verdict_filter(const struct comparison *comparison); /* "filtered by …", or NULL */
char *verdict_method(const struct comparison *comparison); /* what was compared and how, and what growth would show */

/* A change as the cells of a table. */
struct verdict_row {
    const struct change *of;
    char base[AMOUNT_BYTES];
    char new[AMOUNT_BYTES];
    char change[AMOUNT_BYTES];
    char noise[AMOUNT_BYTES]; /* one standard error */
    const char *finding;
};

/* Of struct verdict_row: the changes worth a row, with the total last. `omitted` gets how many regressions have none.
 */
GArray *verdict_rows(const struct comparison *comparison, uint32_t *omitted);
