/* One process's allocations, and with them its live heap. It keeps the probes in, credits the samples, and makes their
 * total agree with the VM's own count. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler ALLOC_PROFILER;
