/* One process's wall time, by whichever means suits each thread: the scheduler hook's clocks (clocked_threads.h), or
 * polling (poller.h). It reads the process from user space when either needs a stack that the kernel did not send. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler WALL_PROFILER;
