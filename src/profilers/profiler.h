/* The interface between the recorder and the profilers. A profiler turns records of its own kinds into rows of the
 * profile, and uses no other profiler. docs/architecture.md says how to add one. */
#pragma once

#include "loader/loader.h"
#include "profilers/overhead.h"
#include "sample/stack_table.h"
#include "sample/symbolizer.h"
#include "util/clock.h"

/* What a profiler is given. All of it outlives the profiler. */
struct profiler_context {
    const struct recording_options *options;
    uint64_t tick_ns;
    uint64_t period_start_ns;
    bool has_begun; /* the period before that is thrown away */
    struct loader *loader;
    struct names *names;
    uint32_t names_generation; /* when it rises, every key must be described afresh */
    struct symbolizer *symbolizer;
    struct profile_builder *builder;
    struct stack_table *stacks;
    struct stats *stats;
    void (*drain)(void *recorder); /* hands the waiting records to the profilers */
    void *recorder;
};

/* How one process's large buffers have been sampled so far. */
struct buffer_totals {
    double duty;              /* the share of the time for which the largest were probed; 0 if none are sampled */
    double correction;        /* multiplies the weights of those that were sampled in windows */
    double relative_variance; /* of that */
};

/* What the latest flush found of a process's allocations, from which its live heap is scaled. */
struct allocation_totals {
    bool has_heap;           /* false once an exec has replaced it */
    double correction;       /* multiplies the weights */
    double cycle_dispersion; /* see sample/overdispersion.h; for each GC cycle */
    uint64_t allocated;      /* the VM's count */
    struct growth growth;    /* without the tracked objects */
    struct buffer_totals buffers;
};

/* One process, as all its profilers see it. */
struct profiled_process {
    const struct profiler_context *context;
    struct tracked_process *tracked;
    uint64_t since_ns;  /* from when its wall time counts */
    struct costs costs; /* to add to; without what the records cost user space */
    struct limits *limits;
    uint64_t due_ns;                   /* of its next tick, which a record may bring forward */
    bool is_idle;                      /* it has not run since its last tick, and has not asked for this one */
    double unhooked_switches_a_second; /* an estimate while it is polled, and otherwise 0 */
    struct allocation_totals allocations;

    struct pace published;
    bool announced; /* in the present profile's comments */
};

/* Sends the limits' pace to the kernel, if it has changed. */
void profiled_process_publish_pace(struct profiled_process *process);

/* Names its Ruby in the profile and the stats. A forked child is named only at its first sample, since most
 * only exec another program. */
void profiled_process_announce(struct profiled_process *process);

/* A walker with the VM's counts of objects and collections. NULL if the program has gone, though its pid may live on.
 */
struct walk *profiler_open_vm(const struct profiler_context *context, const struct tracked_process *process);

/* A record on its way through the profilers. */
struct record_event {
    const struct record_header *header;
    const struct sample_record *sample; /* these two are NULL unless it has a stack */
    const struct symbolized *stack;
    row_id timed_row; /* that a CPU sample was credited to */
};

/* Any function may be NULL. */
struct profiler {
    /* For the whole recording. `self` is what start gave, or without that the context. */
    void *(*start)(const struct profiler_context *context);
    uint64_t (*tick)(void *self, uint64_t now_ns); /* gives when it is next due */
    void (*before_flush)(void *self, uint64_t now_ns);
    void (*close_period)(void *self, uint64_t now_ns); /* after the flush, as the profile is about to be taken */
    void (*stop)(void *self);

    /* For each process. `state` is what add_process gave, which is NULL to pass over it, or without that the struct
     * profiled_process. */
    void *(*add_process)(void *self, struct profiled_process *process);
    void (*take_record)(void *state, struct record_event *event);
    uint64_t (*tick_process)(void *state, uint64_t now_ns); /* gives when it is next due */
    void (*flush)(void *state, uint64_t now_ns);            /* enters all that it holds, at a period's end or its own */
    void (*carry)(void *state, const struct profile *earlier); /* copies the rows that it still needs from there */
    void (*remove_process)(void *state);
};
