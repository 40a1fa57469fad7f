/* Carries the step variances of allocations (profile/variance.h) through a merge.
 *
 * A loop that keeps step with the collector is sampled at the same lines in every period, so more periods do not lessen
 * that relative error. A row's step variance is in proportion to its own allocations and to those of its process. So
 * each period's is scaled by the process's allocations in all periods, over those in that one. */
#pragma once

#include "profile/profile.h"

struct step_variances;

struct step_variances *step_variances_new(void);
void step_variances_free(struct step_variances *self);

/* The samples that follow are of this profile, which is borrowed meanwhile. Hosts are told apart by a number. */
void step_variances_begin(struct step_variances *self, const struct profile *profile, uint32_t host);

/* For a sample that has been added to the merged one with that number. */
void step_variances_add(struct step_variances *self, const struct sample *sample, uint32_t number);

/* Adds at most `room` to the values in all. */
void step_variances_finish(const struct step_variances *self, struct profile *merged, double room);
