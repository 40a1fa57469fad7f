/* Measures the variance that the probe's windows add to one process's allocation estimates in one period.
 *
 * Work that comes in phases is seen by a few windows, each of which stands for the unseen time around it. That shows as
 * a frame whose share of the samples changes between neighbouring windows by more than chance would have it. */
#pragma once

#include "profile/profile.h"

struct window_spread;

struct window_spread *window_spread_new(void);
void window_spread_free(struct window_spread *self);

/* The samples that follow are of this window, which covers `duty` (0 to 1) of the time that it stands for. */
void window_spread_set_window(struct window_spread *self, const struct profile *profile, uint32_t window, double duty);
void window_spread_add(struct window_spread *self, uint32_t row, uint32_t weight);

/* The dispersion d, in allocations: the row's estimate v has a further variance of d × v. It is that of the row's most
 * uneven frame, since the rows under a frame vary together. Ask once the period's samples have all been added. */
double window_spread_dispersion(struct window_spread *self, const struct profile *profile, uint32_t row);
