/* A profile's methods or lines, ranked by what they cost. */
#pragma once

#include "profile/profile.h"

struct ranked_method {
    const char *name; /* these two are borrowed from the profile */
    const char *file;
    int32_t line;  /* in a ranking of lines; 0 for frames that have none */
    int64_t self;  /* as the leaf */
    int64_t total; /* anywhere in the stack, counted once for each sample */
};

/* Each gives an array of struct ranked_method, for one value type, with the largest `self` first. `samples` holds the
 * numbers of those that count, or is NULL for all. */

/* Methods go by name alone. */
GArray *profile_rank_methods(const struct profile *profile, uint32_t type, const GArray *samples);

/* A line's `self` includes the C methods and the collections that it set off, as they have no line of their own. */
GArray *profile_rank_lines(const struct profile *profile, uint32_t type, const GArray *samples);

gint ranked_method_compare(gconstpointer left, gconstpointer right); /* that order */
gint ranked_method_compare_totals(gconstpointer left, gconstpointer right);
