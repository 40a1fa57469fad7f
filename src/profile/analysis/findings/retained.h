/* A profile's live heap, by the lines that allocated it. */
#pragma once

#include "profile/analysis/sampling_error.h"

struct retained_line {
    char *line; /* the app's innermost, or else the innermost in Ruby code, as PATH:LINE; empty if there is none */
    char *method;
    struct sampled_sum amount;
};

struct retained {
    const char *type; /* bytes if the profile has them, or else objects */
    const char *unit;
    struct sampled_sum sum;
    GArray *lines; /* of struct retained_line, the largest first */
};

struct retained *retained_of(const struct profile *profile); /* NULL if nothing is */
void retained_free(struct retained *retained);
