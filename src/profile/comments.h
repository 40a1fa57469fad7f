/* A profile's comments, which this profiler writes as `key=value`, and how those of several profiles combine. */
#pragma once

#include "profile/profile.h"

#define COMMENT_RUBY "ruby."                        /* and a pid */
#define COMMENT_GVL_WAIT "gvl_wait_ns."             /* and a pid */
#define COMMENT_ALLOCATIONS "allocations"           /* "exact" or "sampled" */
#define COMMENT_HEAP_WEIGHT "heap_objects_a_sample" /* on average */

#define COMMENT_FILTERED "filtered" /* by which options, and the time that is covered */

const char *comment_of(const struct profile *profile,
                       const char *key); /* the first one's value, or NULL; in profile.c */

/* "filtered by --focus Cart", and so on, or NULL for a whole profile. Every format shows it. */
char *profile_filter_note(const struct profile *profile);

struct comments;

struct comments *comments_new(void);
void comments_free(struct comments *comments);

/* Losses, costs and waits add up, and a peak is the highest. Any other comment is kept, once. */
void comments_add(struct comments *comments, const struct profile *profile);
void comments_enter(const struct comments *comments, struct profile *profile);
