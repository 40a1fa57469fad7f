/* Sorting a profile's samples into groups, by a label's value or by gem. */
#pragma once

#include "profile/provenance.h"
#include "util/errors.h"

#define GROUP_BY_GEM "gem"  /* that of the innermost frame that is the app's or a gem's, and no loader's */
#define GROUP_RUBY "(ruby)" /* for a stack with no such frame */
#define LABEL_REQUIRED_FILE "required file" /* which no recording has; see required_files_as_label */

struct group {
    char *name;
    int64_t total;
    GArray *samples; /* their numbers */
};

/* The label that a user means: its own name in any case, or a short name as in label_in_full. It fails,
 * naming those that there are, if no sample has it. The result lives as long as the profile. */
const char *groups_resolve(const struct profile *profile, const char *wanted, GError **error);

/* The group by gem of a stack that ends in this frame, or NULL if that is up to its callers. */
char *groups_gem_of(const char *name, const char *file, enum provenance provenance);

/* Of struct group, with the largest first. */
GArray *groups_of(const struct profile *profile, const char *key, uint32_t type);

/* A copy in which each stack stands on a frame that names its group. */
struct profile *groups_as_roots(const struct profile *profile, const char *key);
