/* The CPU-clock events that run the sampler, one on each CPU. A thread of their own varies their periods, as
 * tick_plan.h says, and gives an event to each CPU that comes online. */
#pragma once

#include "util/errors.h"

struct bpf_program;
struct cpu_clocks;

/* Sampling starts at once, and has stopped when they are freed. `cpus` counts the possible ones. */
struct cpu_clocks *cpu_clocks_new(const struct bpf_program *sampler, int cpus, uint32_t rate_hz, bool faults,
                                  GError **error);
void cpu_clocks_free(struct cpu_clocks *clocks);
