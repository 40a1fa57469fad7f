/* What tracker.c and examination.c share. */
#pragma once

#include "record/tracker.h"

#define SOONEST_RETRY_NS MILLISECOND_NS

struct tracker {
    const struct profiler_context *context;
    struct profiler_set *profilers;
    struct ruby_catalog *catalog;
    const struct scope *scope;
    const struct process_observer *observer;
    const struct tracker *predecessor; /* during a scan */
    GHashTable *processes;             /* pid → struct tracked_process */
    GHashTable *due;                   /* the set of those with an examination ahead */
    bool had_targets;
    uint64_t last_needed_ns; /* when a target that keeps the recording going was last seen */
    uint64_t lost_events_seen;
};

static inline pid_t pid_of(const struct tracked_process *process)
{
    return (pid_t)process->image.pid;
}

void tracker_schedule(struct tracker *tracker, struct tracked_process *process, uint64_t time_ns); /* its examination */
void tracker_refuse(struct tracker *tracker, struct tracked_process *process, const char *reason);
void tracker_count_lost_ticks(struct tracker *tracker, struct tracked_process *process);
void tracker_start_profiling(struct tracker *tracker, struct tracked_process *process);

void examine_scope(struct tracker *tracker, struct tracked_process *process);
void examine_process(struct tracker *tracker, struct tracked_process *process, uint64_t now_ns);
bool process_is_wanted(const struct tracker *tracker, const struct tracked_process *process);

/* Has the kernel stop taking its stacks, if the observer no longer admits it. Gives whether it did. */
bool exclude_unless_admitted(struct tracker *tracker, struct tracked_process *process, uint64_t now_ns);
