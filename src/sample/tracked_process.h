/* One program in one process, as record/tracker.h knows it. */
#pragma once

#include "ruby/process/process.h"
#include "sample/labels/process_naming.h"

struct tracked_process {
    struct image_id image;
    struct ruby_process *ruby;         /* NULL unless it has Ruby loaded */
    struct governed_process *governed; /* see record/profiler_set.h; NULL unless the kernel is taking its stacks */
    bool forked;                       /* these two say how we saw it start, if we did */
    bool just_executed;
    bool sampled;           /* it has had a sample, or was no fork */
    struct image_id parent; /* if it was seen to be forked */
    struct naming naming;
    char *alias;         /* which its samples then carry in place of its name; may be NULL */
    char *container_id;  /* may be NULL */
    bool withheld;       /* by the filter, so its death is not reported */
    uint32_t ticks_left; /* once it has ended: those that the governor passed over after its last sample */

    /* The tracker's own. */
    bool followed;
    bool named; /* by the scope itself, and not as a descendant */
    uint64_t next_exam_ns;
    uint64_t pending_since_ns; /* while the answer about its binary is awaited; otherwise 0 */
    uint32_t exams;
    uint32_t unwalked;      /* samples since the last examination */
    uint32_t while_booting; /* samples from before its VM ran */
    uint32_t unwalked_tid;
    enum ruby_stage first_stage; /* how far it had come when it began to be walked */
    char *check_failure;         /* why its last check failed, if that may pass */
};

static inline const char *process_label_of(const struct tracked_process *process)
{
    return process->alias ? process->alias : naming_name(&process->naming);
}
