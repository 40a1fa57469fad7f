/* The uprobes on one process's large requests to malloc, each tier with its own duty cycle: see shared/buffers.h.
 * Without them, large objects are sampled by count as all others are. */
#pragma once

#include "profilers/alloc/gc_storm.h"
#include "profilers/profiler.h"
#include "ruby/process/malloc_catalog.h"

struct malloc_probes;

/* Borrows the first two. A forked child takes its library from `parent`, which may be NULL. */
struct malloc_probes *malloc_probes_new(struct malloc_catalog *catalog, const struct profiled_process *profiled,
                                        const struct malloc_probes *parent);
void malloc_probes_free(struct malloc_probes *probes);

/* Before the first tick: the probes wait until the process has worked or grown. To remove a uprobe, the kernel tries
 * each of its links on each process that has any, so among hundreds of processes they are dear. */
void malloc_probes_stand_by(struct malloc_probes *probes);

void malloc_probes_note_flood(struct malloc_probes *probes, uint64_t now_ns); /* as duty_note_flood */

/* For these two, `probes` may be NULL. A sample from a window enters the profile at the next flush. */
void malloc_probes_add_sample(struct malloc_probes *probes, struct profile_builder *builder, row_id row,
                              const struct object_record *record);
struct buffer_totals malloc_probes_totals(const struct malloc_probes *probes);

void malloc_probes_flush(struct malloc_probes *probes, uint64_t allocated); /* with the VM's latest count */

/* Whether one is open, or a tick would open it. `probes` may be NULL. */
bool malloc_probes_have_window(const struct malloc_probes *probes, uint64_t now_ns);

/* Gives when it is next due. */
uint64_t malloc_probes_tick(struct malloc_probes *probes, GRand *random, const struct gc_storm *storm, uint64_t now_ns);
