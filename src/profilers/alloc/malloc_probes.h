/* The uprobes on one process's large requests to malloc, each tier with its own duty cycle: see shared/buffers.h.
 * Without them, large objects are sampled by count as all others are. */
#pragma once

#include "profilers/alloc/malloc_catalog.h"
#include "profilers/profiler.h"

struct malloc_probes;

/* Borrows the first two. A forked child takes its library from `parent`, which may be NULL. */
struct malloc_probes *malloc_probes_new(struct malloc_catalog *catalog, const struct profiled_process *profiled,
                                        const struct malloc_probes *parent);
void malloc_probes_free(struct malloc_probes *probes);

/* Before the first tick: the probes wait until the process has worked or grown. To remove a uprobe, the kernel tries
 * each of its links on each process that has any, so among hundreds of processes they are dear. */
void malloc_probes_stand_by(struct malloc_probes *probes);

void malloc_probes_note_flood(struct malloc_probes *probes, uint64_t now_ns); /* as duty_note_flood */

/* The share of the time so far for which its largest requests were probed; 0 until its malloc is found. */
double malloc_probes_duty(const struct malloc_probes *probes);

uint64_t malloc_probes_tick(struct malloc_probes *probes, GRand *random,
                            uint64_t now_ns); /* gives when it is next due */
