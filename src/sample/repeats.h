/* Measures how far one process's allocation samples repeat each other.
 *
 * A loop can keep step with the collector: each GC cycle starts at one of a few points of the loop, and takes its pages
 * after the same numbers of allocations. Samples then come from the same few sites, and more of them add no precision.
 * That shows as pairs of samples with the same place in their GC cycles and the same site, beyond those due to chance.
 *
 * The samples of one window repeat each other too, if the program changes its work from one window to the next. That
 * shows as fewer pairs with the same site across neighbouring windows than within one. */
#pragma once

#include "profile/profile.h"

struct repeats;

struct repeats *repeats_new(void);
void repeats_free(struct repeats *repeats);

uint64_t repeats_site_of(const struct profile *profile, uint32_t row); /* a hash of its stack, without its labels */

/* The samples that follow are of this window, which covers `duty` (0 to 1) of the time that it stands for. */
void repeats_set_window(struct repeats *repeats, uint32_t window, double duty);
void repeats_add(struct repeats *repeats, uint64_t site, uint64_t place, uint32_t weight);

/* Gives g, in allocations: repeats add g × v to the variance of an estimate v. Then it starts afresh. */
double repeats_take(struct repeats *repeats);
