/* The end of a process that a signal has killed: its threads' last stacks, and a report of them in JSON. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler CRASH_PROFILER;
