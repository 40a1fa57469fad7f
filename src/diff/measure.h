/* One function, or TOTAL_FUNCTION, over the runs of both sides. With --normalize a function is scaled; the total is
 * not. */
#pragma once

#include "diff/comparison.h"

#define ROUNDING 1e-12

/* `unseen` is added to the base, or if it is negative, to the new side. */
struct difference measure(const struct comparison *comparison, uint32_t function, double unseen);

/* As if each run of the base had `factor` times its value, plus `offset`. */
struct difference measure_against(const struct comparison *comparison, uint32_t function, double factor, double offset);

/* The least growth, as a fraction of its base, that would have been beyond noise. Infinite if none would. */
double measure_detectable(const struct comparison *comparison, const struct change *change);
