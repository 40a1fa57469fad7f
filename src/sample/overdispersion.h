/* Measures how much more one process's allocation estimates vary than those of independent samples would.
 *
 * A loop can keep step with the collector: each GC cycle starts at one of a few points of the loop, and takes its pages
 * after the same numbers of allocations. Samples then come from the same few sites, and more of them add no precision.
 * That shows as pairs of samples with the same place in their GC cycles and the same site, beyond those due to chance.
 */
#pragma once

#include "profile/profile.h"

struct overdispersion;

struct overdispersion *overdispersion_new(void);
void overdispersion_free(struct overdispersion *self);

/* A hash of the row's stack, without its labels. */
uint64_t overdispersion_site_of(const struct profile *profile, uint32_t row);

void overdispersion_add(struct overdispersion *self, uint64_t site, uint64_t place, uint32_t weight);

/* Gives the dispersion d, in allocations: an estimate v has a further variance of d × v. Then it starts afresh. */
double overdispersion_take(struct overdispersion *self);
