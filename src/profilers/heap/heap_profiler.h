/* The live heap of one process: turns the kernel's set of tracked objects into rows. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler HEAP_PROFILER;
