/* CPU time, from the ticks of the CPU clock. It always runs, since the other profilers use its samples. */
#pragma once

#include "profilers/profiler.h"

extern const struct profiler CPU_PROFILER;

/* Credits a sample, also of a process that has ended, and sets its timed row. */
void cpu_add_sample(const struct profiler_context *context, struct record_event *event);

/* For ticks from before a process was walked, when it was at `stage` or earlier. */
void cpu_add_unwalked(const struct profiler_context *context, const struct tracked_process *process, uint32_t tid,
                      uint32_t ticks, enum ruby_stage stage);
