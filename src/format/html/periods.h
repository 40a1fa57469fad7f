/* Keeping the samples of several profiles apart in a merge, by the time that each profile spans. */
#pragma once

#include "profile/profile.h"

#define LABEL_PERIOD_START "period_start_ns" /* these two are since the epoch, and are never stored */
#define LABEL_PERIOD_END "period_end_ns"

/* Samples that are kept apart do not add up, so this bounds the memory that they take. */
#define MOST_PERIOD_SAMPLES 1000000

/* Gives the samples those labels, and takes their number from `room`. If that is too little it becomes 0, and they get
 * none; nor do those of a profile that has no start. */
void periods_as_labels(struct profile *profile, uint32_t *room);
