/* Fitting a profile to a backend's limits. Each sample type keeps its total, and no stack is made up: what is left of
 * one is its own frames, with `Truncated Frames` where others were. */
#pragma once

#include "profile/profile.h"

#define COMMENT_THINNED "thinned_samples" /* how many lost a frame or a label */

/* A limit of 0 is none. */
struct fitting {
    size_t max_depth; /* at least 2 */
    size_t max_samples;
    size_t max_encoded_bytes;
    size_t max_packed_bytes;
    const char *fixed_label; /* may be NULL; it is never dropped, so totals are kept for each of its values too */

    GBytes *(*encode)(const struct profile *profile, const void *context); /* NULL for pprof */
    GBytes *(*pack)(GBytes *encoded, const void *context); /* compresses and wraps it; NULL for gzip alone */
    const void *context;
};

/* Gives the profile encoded and packed. If even a bare placeholder is over a limit, it gives that. The profile may gain
 * a location that none of its samples use. */
GBytes *thin_to_fit(struct profile *profile, const struct fitting *fitting);
