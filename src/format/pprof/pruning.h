/* pprof's drop_frames and keep_frames, with which a file asks that a function, such as an allocator, be left out of its
 * stacks with all that it calls. */
#pragma once

#include "profile/profile.h"

#define PRUNING_STEPS 10000 /* the most that a pattern, which comes from the file, may take on one name */

/* For each of the profile's functions, whether it is dropped. NULL if none can be: as in pprof, a pattern that is not
 * valid is ignored. `too_slow` is set if one passes PRUNING_STEPS. */
bool *pruning_find(const struct profile *profile, const char *drop, const char *keep, bool *too_slow);

/* How many frames to leave out of a stack, from its leaf. Dropped functions at its root stay, so that it is not empty.
 */
size_t pruning_depth(const struct profile *profile, const bool *dropped, const uint32_t *stack, size_t depth);
