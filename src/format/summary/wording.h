/* Findings as lines of text. */
#pragma once

#include "profile/analysis/findings/findings.h"

enum {
    SUMMARY_COLUMNS = 120
};

/* Adds a line in which nothing can act on a terminal, cut to SUMMARY_COLUMNS. */
void summary_add_line(GString *text, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The first line: the totals, and the JIT if `jit` is not NULL. */
void wording_add_totals(GString *text, const struct digest *digest, const struct finding *jit);
void wording_add_states(GString *text, const struct digest *digest); /* the largest, idle or not */

/* `first` and `last` are among those of its kind that are shown. */
void wording_add_finding(GString *text, const struct digest *digest, const struct finding *finding, bool first,
                         bool last);

char *wording_short_line(const char *line);                   /* PATH:LINE, within its project */
const char *wording_method_of(const struct finding *finding); /* empty for a template, or code outside a method */
