/* Which stacks made a process's anonymous memory grow, from its page faults. A profile has all that the process has
 * gained since the recording began and still holds, or held when it ended. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler RSS_PROFILER;
