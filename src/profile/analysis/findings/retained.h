/* The memory that a profile's processes hold, by the lines that made it. */
#pragma once

#include "profile/analysis/sampling_error.h"

enum retention {
    RETAINED_OBJECTS,
    RETAINED_NEW_PAGES,
    RETAINED_COPIED_PAGES,
    RETENTIONS
};

struct retained_line {
    char *line; /* the app's innermost, or else the innermost in Ruby code, as PATH:LINE; empty if there is none */
    char *method;
    char *endpoint; /* that has most of the amount; empty if none does */
    struct sampled_sum amount;
};

struct retained {
    const char *type; /* bytes if the profile has them, or else objects */
    const char *unit;
    const char *page; /* the value of that label, or NULL */
    struct sampled_sum sum;
    GArray *lines; /* of struct retained_line, the largest first */
};

struct retained *retained_of(const struct profile *profile, enum retention kind); /* NULL if nothing is */
void retained_free(struct retained *retained);
