/* One period as the recorder hands it over, and how it becomes a batch with a profile for each process. */
#pragma once

#include "export/batch.h"
#include "profile/profile.h"

struct participant {
    json_t *tags;
    char *name; /* for `process name` */
    uint32_t pid;
    uint32_t sequence;
    uint64_t late_ns;  /* by this much it began after the period did, */
    uint64_t early_ns; /* and ended before it */
};

struct period {
    struct profile *profile; /* whose `process name` labels hold runtime ids */
    GPtrArray *participants; /* of struct participant, oldest first */
    GHashTable *withheld;    /* a set of pids */
    bool with_gems;
};

struct period *period_new(struct profile *profile, bool with_gems); /* takes it */
void period_free(struct period *period);

void period_add(struct period *period, const struct participant *participant); /* takes what it owns */

/* A sample that has only this pid then goes to no participant, though an earlier program had the pid too. */
void period_withhold(struct period *period, uint32_t pid);

/* Samples of no participant are left out. */
GPtrArray *period_pack(const struct period *period);
