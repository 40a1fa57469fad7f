/* Choosing samples: by their frames, their labels and their time. A sample must pass every condition. */
#pragma once

#include "profile/transform/coverage.h"
#include "profile/transform/idleness.h"
#include "util/errors.h"
#include "util/interner.h"

/* A user's regular expression, and whether it is in a function's name or file. */
GRegex *filter_compile(const char *pattern, GError **error);
bool filter_matches(const GRegex *regex, const struct profile *profile, const struct function *function);

/* Appends " --name value" as it would be typed. `value` may be NULL. */
void filter_note_option(GString *options, const char *name, const char *value);

struct filter;

struct filter *filter_new(void);
void filter_free(struct filter *filter);

/* The pattern is sought in each frame's name and file. Of several to focus on, each must be in the stack. */
bool filter_add_frames(struct filter *filter, const char *pattern, bool wanted, GError **error);

/* KEY=VALUE, KEY!=VALUE, KEY=~REGEX, KEY>=NUMBER or KEY<=NUMBER. A sample without the label passes only `!=`.
 * Gives the key, which the filter owns. */
const char *filter_add_label(struct filter *filter, const char *text, GError **error);

void filter_remove_last_label(struct filter *filter);

const char *filter_required_value(const struct filter *filter, const char *key); /* of a KEY=VALUE, or NULL */

/* Whether a sample with this label may pass. */
bool filter_allows(const struct filter *filter, const struct profile *profile, struct label label);

/* It takes `idleness`, which idleness_add fills in. NULL keeps idle threads. */
void filter_drop_idle(struct filter *filter, struct idleness *idleness);

/* Keeps only traced requests that took longer. It takes `latencies`, which latencies_add fills in. */
void filter_set_slower_than(struct filter *filter, int64_t duration_ns, struct interner *latencies);

/* Borrows the profile whose samples come next. */
void filter_begin(struct filter *filter, const struct profile *profile, struct coverage coverage);

/* Whether the sample passes. Wall time that reaches across an end of the coverage is cut there, and a sample without
 * a time keeps only the values that the coverage counts. A sample that is changed so lasts until the next call. */
bool filter_take(struct filter *filter, struct sample *sample);
