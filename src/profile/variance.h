/* The columns in which a recording states the sampling variance of a memory type.
 *
 * Variances add up over rows as other values do, but their range is too wide for one column of 62 bits. So each is
 * split like a number of two digits: `TYPE-large-variance` has the whole units of a larger kind, and `TYPE-variance`
 * the rest. */
#pragma once

#include "profile/profile.h"

#define KILO_SQUARED 1e6 /* the least variance of bytes that a row can state */

enum variance_part {
    VARIANCE_OWN,
    /* From a loop that keeps step with the collector. It errs the same way in each period, so a merge scales it up:
     * see profile/transform/step_variance.h. Its columns end in `-step-variance`. */
    VARIANCE_STEP,
    VARIANCE_PARTS
};

struct variance_column {
    int number;  /* -1 if the profile has none */
    double unit; /* in the type's unit squared */
};

struct variance_columns {
    struct variance_column small;
    struct variance_column large;
};

bool type_is_variance(const char *name);

struct variance_columns variance_add_types(struct profile *profile, const char *type, enum variance_part part);
struct variance_columns variance_columns_of(const struct profile *profile, const char *type, enum variance_part part);

/* 0 if the row states none, as one from an earlier release does not. */
double variance_in(const struct variance_columns *columns, const struct sample *sample);

/* A positive one is never rounded to 0, and its negative takes it back. Gives the most that a value has changed by,
 * which is at most `room`. */
double variance_add(struct profile *profile, uint32_t sample, const struct variance_columns *columns, double variance,
                    double room);
