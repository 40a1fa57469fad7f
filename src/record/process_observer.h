/* For a caller that chooses among the Rubies in the scope, and keeps its own records of them. */
#pragma once

#include "sample/tracked_process.h"
#include "shared/identity.h"

struct process_observer {
    void *context;
    bool (*admits)(void *context, struct tracked_process *process);                        /* NULL admits all */
    void (*began)(void *context, struct tracked_process *process, uint64_t time_ns);       /* it may set the alias */
    void (*ended)(void *context, const struct tracked_process *process, uint64_t time_ns); /* may be NULL */
    /* Is told of the variables that a Ruby sets and, while `watching`, of its user, title and cgroup, before the
     * samples that were taken with them. May be NULL. */
    void (*changed)(void *context, struct tracked_process *process, const struct identity_record *record);
    uint64_t (*look)(void *context, uint64_t now_ns); /* with the examinations; says when next. May be NULL */
    bool watching;                                    /* read by tracker_new and tracker_reconsider */
};
