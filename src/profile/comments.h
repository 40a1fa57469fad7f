/* A profile's comments, which this profiler writes as `key=value`, and how those of several profiles combine. */
#pragma once

#include "profile/profile.h"
#include "util/errors.h"
#include "util/interner.h"

#define COMMENT_RUBY "ruby."                        /* and a pid */
#define COMMENT_JIT "jit."                          /* and a pid: its JIT's name, or JIT_NONE */
#define COMMENT_GVL_WAIT "gvl_wait_ns."             /* and a pid */
#define COMMENT_ALLOCATIONS "allocations"           /* "exact" or "sampled" */
#define COMMENT_HEAP_WEIGHT "heap_objects_a_sample" /* on average */
#define COMMENT_FIBER_WEIGHT "fiber_ns_a_sample"    /* likewise */
#define COMMENT_TAG "tag."                          /* and the key of one of the agent's tags */
#define COMMENT_LABEL_UNIT "label_unit."            /* and the key of a numeric label, from another profiler */

/* From the `heap` command. Each is followed by a pid. */
#define COMMENT_HEAP_GARBAGE "heap_garbage_bytes."
#define COMMENT_HEAP_FREE "heap_free_bytes."
#define COMMENT_HEAP_CHANGED "heap_changed_references."
#define COMMENT_HEAP_RSS "rss_bytes."
#define COMMENT_HEAP_FILES "rss_file_bytes."

#define JIT_NONE "none"

#define COMMENT_FILTERED "filtered"               /* by which options, and the time that is covered */
#define COMMENT_FILTERED_FRAMES "filtered_frames" /* by which options; no sample is left out */
#define COMMENT_APP_ONLY "app_only"               /* one of those is --app */

void comments_add_origin(struct profile *profile); /* the format, this program and the host */

/* Gives every sample a label for the agent's tag with this key, in any letter case. It is false, and does nothing, if
 * the profile has no such tag or several, or if a sample has such a label of its own. */
bool comments_tag_as_label(struct profile *profile, const char *key, struct label *label);

const char *comments_label_unit(const struct profile *profile, const char *key); /* or NULL */

/* Fails if a numeric label has another unit than in the profiles before. `units` keeps them, by key. */
bool comments_check_units(GHashTable *units, const struct profile *profile, GError **error);

/* "filtered by --focus Cart", and so on, or NULL for a whole profile. Every format shows it. */
char *profile_filter_note(const struct profile *profile);

/* Losses, costs and waits add up, and a peak is the highest. Any other comment is kept, once. `totals` maps "key=" to
 * an int64_t count, and a comment that is no count to -1. */
void comments_merge(struct interner *totals, const struct profile *profile);
void comments_add_merged(const struct interner *totals, struct profile *profile);
