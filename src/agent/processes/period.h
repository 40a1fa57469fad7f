/* One period as the recorder hands it over, and how it becomes a batch with a profile for each process. */
#pragma once

#include "agent/processes/declaration.h"
#include "agent/processes/look_plan.h"
#include "export/batch.h"
#include "profile/profile.h"
#include "record/tracker.h"

/* A process in one period. The registry keeps it up to date until the period ends, and then hands it over. */
struct period_process {
    const struct tracked_process *tracked; /* NULL once it or the period has ended */
    char *name;                            /* for `process name`; set when `tracked` becomes NULL */
    uint32_t pid;
    char *runtime_id; /* the agent's own, which its samples carry; its tracer's is sent in its place */
    uint32_t sequence;
    uint64_t began_ns; /* monotonic; it may be before the period */
    uint64_t ended_ns; /* NEVER_NS until it has */
    bool withheld;     /* a rule now excludes it, so none of this period's samples of it are sent */
    bool idle;         /* a child that was forked only to run another program, and is not worth a profile */

    /* As last seen. A forked child starts with its parent's. */
    json_t *place;
    struct declaration declared;
    uint64_t born_ns;       /* monotonic */
    struct look_plan looks; /* at what it declares, in its first period */
    char *place_membership; /* that `place` was made from */
    char *membership;       /* these two are for the rules */
    uid_t user;
};

struct period {
    struct profile *profile; /* whose `process name` labels hold runtime ids */
    uint64_t end_ns;         /* monotonic */
    GPtrArray *processes;    /* of struct period_process, oldest first */
    json_t *tags;            /* the user's */
    bool with_gems;
    uint32_t payloads; /* that it will give */
};

void period_process_free(void *data); /* a GDestroyNotify */
void period_free(struct period *period);

/* Gives a payload for each process that is neither withheld nor idle. Other samples are left out. */
GPtrArray *period_pack(const struct period *period);
