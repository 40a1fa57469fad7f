/* Allocations: attaches each process's probes, credits its samples, and scales their total to the VM's own count. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler ALLOC_PROFILER;
