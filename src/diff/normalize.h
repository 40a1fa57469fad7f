/* --normalize: takes the machine's speed out of each run. */
#pragma once

#include "diff/comparison.h"

/* Sets each run's scale so that the code that did not change costs the same on both sides, and gives the factor by
 * which that code was slower on the new side. `faster` says that the new total is smaller, beyond noise. */
double normalize(struct comparison *comparison, bool faster);
