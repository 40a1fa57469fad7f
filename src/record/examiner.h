/* Decides whether a process is a Ruby that is wanted and has its VM up. If so it starts profiling it, and otherwise it
 * says when to look again. */
#pragma once

#include "proc/scope/scope.h"
#include "record/process_observer.h"
#include "record/profiler_set.h"
#include "util/clock.h"

#define OVERDUE_NS (50 * MILLISECOND_NS) /* an examination this late may have missed a whole Ruby */
#define SOONEST_RETRY_NS MILLISECOND_NS

struct examiner {
    const struct profiler_context *context;
    struct profiler_set *profilers;
    struct ruby_catalog *catalog;
    const struct scope *scope;
    const struct process_observer *observer; /* or NULL */
    GHashTable *due;                         /* the set of processes with an examination ahead */
    bool had_targets;
};

void examiner_schedule(struct examiner *examiner, struct tracked_process *process, uint64_t time_ns);
void examiner_decide_scope(struct examiner *examiner, struct tracked_process *process);
bool examiner_wants(const struct examiner *examiner, const struct tracked_process *process);
void examiner_examine(struct examiner *examiner, struct tracked_process *process, uint64_t now_ns);
void examiner_start_profiling(struct examiner *examiner, struct tracked_process *process);
void examiner_refuse(struct examiner *examiner, struct tracked_process *process, const char *reason);

/* Has the kernel stop taking its stacks, if the observer no longer admits it. Gives whether it did. */
bool examiner_exclude_unless_admitted(struct examiner *examiner, struct tracked_process *process, uint64_t now_ns);

void examiner_count_unexamined(struct examiner *examiner, bool followed, uint32_t ticks);
void examiner_count_lost_ticks(struct examiner *examiner, struct tracked_process *process);
