/* Choosing samples: by their frames, their labels and their time. A sample must pass every condition. */
#pragma once

#include "profile/transform/coverage.h"
#include "util/errors.h"

struct filter;

struct filter *filter_new(void);
void filter_free(struct filter *filter);

/* The pattern is sought in each frame's name and file. Of several to focus on, each must be in the stack. */
bool filter_add_frames(struct filter *filter, const char *pattern, bool wanted, GError **error);

/* KEY=VALUE, KEY!=VALUE, KEY=~REGEX, KEY>=NUMBER or KEY<=NUMBER. A sample without the label passes only `!=`. */
bool filter_add_label(struct filter *filter, const char *condition, GError **error);
void filter_drop_idle(struct filter *filter);                            /* threads that sleep, or wait for work */
void filter_set_slower_than(struct filter *filter, int64_t duration_ns); /* only traced requests that took longer */
bool filter_needs_requests(const struct filter *filter);

/* If it does, it must first be shown every profile that it will be used on. With `first` it forgets earlier ones. */
void filter_learn_requests(struct filter *filter, const struct profile *profile, bool first);

void filter_set_times(struct filter *filter, struct coverage coverage); /* of the profile that it will be used on */
struct coverage filter_coverage(const struct filter *filter);           /* all time for NULL */

bool filter_is_empty(const struct filter *filter);
const GPtrArray *filter_label_keys(const struct filter *filter); /* that its conditions name */

void filter_begin(struct filter *filter, const struct profile *profile); /* whose samples come next; it borrows it */

/* Whether the sample passes. Wall time that reaches across one of the filter's times is cut there, and a sample without
 * a time keeps only the values that the coverage counts. A sample that is changed so lasts until the next call. */
bool filter_take(struct filter *filter, struct sample *sample);
