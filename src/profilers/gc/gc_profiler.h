/* The collector's pauses in one process, on the timeline. Uprobes time each step, and the kernel says which steps make
 * one event. Where there are no probes, the CPU samples that fall in the collector stand for its pauses. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler GC_PROFILER;
