/* Says in each profile's comments which JIT each process has on. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler JIT_PROFILER;
