/* Which files a stack is loading, by `require`, `require_relative`, `load` or an autoload.
 *
 * A file is being loaded while its top-level code is on the stack, or its FRAME_LOADING: an extension has one,
 * and from Ruby 3.2 so has a file that is being read and compiled. The stack does not name a file that a loader is
 * still looking for, so that time stays with the file that asked for it. */
#pragma once

#include "profile/transform/groups.h"

/* Each takes the profile, and gives another in its place. */

/* A sample that is loading a file gets the innermost as LABEL_REQUIRED_FILE. */
struct profile *required_files_as_label(struct profile *profile);

/* A stack becomes the files that it is loading, as nameless frames, and the marks of its missing frames. */
struct profile *required_files_as_stacks(struct profile *profile);
