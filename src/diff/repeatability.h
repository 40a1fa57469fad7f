/* Which of an exact count's objects a deterministic program allocates in every run.
 *
 * The VM's call caches depend on addresses, and the loader's strings on the checkout's path. An interned string or a
 * symbol is made again only if a GC has freed it, so their number depends on when the GC runs. */
#pragma once

#include "profile/profile.h"

enum repeatability {
    REPEATS_EXACTLY,
    REPEATS_NEARLY,        /* to within repeatability_allowance */
    REPEATS_AT_LEAST_ONCE, /* the same, but the line that made it makes at least one in every run */
    REPEATS_NEVER,
};

/* For each sample, an enum repeatability. The caller frees it. */
uint8_t *repeatability_of_samples(const struct profile *profile);

/* By how many objects a sum of those that nearly repeat may differ between runs: 8 + √objects / 4. */
double repeatability_allowance(double objects);
