/* How many waits a part of a profile has, and how long they are on average. */
#pragma once

#include "profile/profile.h"

/* All zeros for an empty sum. Time on a CPU, and waiting for one or for the GVL, is in none of these. */
struct wait_sum {
    int64_t count;
    int64_t counted_ns; /* the time of those waits */
    int64_t polled_ns;  /* of further waits, whose number is not known */
};

struct wait_columns {
    int wall;
    int count; /* -1 if the profile has no counts, and then every sum is empty */
};

struct wait_columns wait_columns_of(const struct profile *profile);
struct wait_sum wait_sum_of(const struct profile *profile, struct wait_columns columns, const struct sample *sample);

static inline void wait_sum_add(struct wait_sum *sum, struct wait_sum part)
{
    sum->count += part.count;
    sum->counted_ns += part.counted_ns;
    sum->polled_ns += part.polled_ns;
}

static inline int64_t wait_mean_ns(struct wait_sum sum)
{
    return sum.count > 0 ? sum.counted_ns / sum.count : 0;
}
