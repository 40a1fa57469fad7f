/* Amounts as text, in their units and with their margins of error. */
#pragma once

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

/* "4,303 waits of 410us", with "over" in front if some were not counted. NULL if none was. */
char *waits_phrase(struct wait_sum waits);
