/* One profile of a comparison: each function's cumulative value, and how far sampling alone may have moved it. */
#pragma once

#include "profile/analysis/sampling_error.h"
#include "profile/stacks/hiding.h"

struct estimate {
    double value;
    double variance;
    double grain;    /* what one sample of its run stands for, on average; 0 if the run is exact */
    double unsteady; /* the part of an exact value that depends on when the GC runs */
    double lines;    /* how many of its own lines are REPEATS_AT_LEAST_ONCE */
};

struct run {
    struct profile *profile;
    struct hider *hider; /* NULL if no frame is hidden */
    uint32_t type;
    struct sampling_model model;
    bool exact;          /* it counted, and did not sample */
    bool of_holders;     /* its stacks are the paths of a heap */
    double samples;      /* that were really taken */
    double lost;         /* the value of those that should have had a stack, and have none */
    double unattributed; /* that, and the allocations of Ruby's boot; no function's estimate has any of it */
    double left_out;     /* of an exact count, the VM's caches and the loader's strings; not in the total either */
    double scale;        /* by which its values are multiplied when they are compared; 1 at first */
    struct estimate total;
    bool negative;    /* some sample's value is below 0 */
    uint8_t *repeats; /* for each sample, an enum repeatability; REPEATS_NEVER if no function is charged with it */

    /* Set by run_tally. */
    const uint32_t *functions;  /* for each location, the number of its function */
    struct estimate *estimates; /* by that number */
};

/* Takes the profile. Frames are hidden only after whole stacks have told which samples count. `hiding` may be NULL. */
struct run *run_new(struct profile *profile, uint32_t type, bool filtered, const struct hiding *hiding);
void run_free(struct run *run);

/* Adds up each of `count` functions. It borrows `functions`, and replaces any earlier tally. */
void run_tally(struct run *run, const uint32_t *functions, uint32_t count);

/* Gives a sample as functions are charged with it, or false if none is. */
bool run_charged_sample(const struct run *run, uint32_t number, struct sample *sample);

/* A sample in the collector loses the frames that set it off: any allocation might have been the one. Hidden
 * frames go too. The stack lasts until the next call for this run. */
struct sample run_trim_sample(const struct run *run, struct sample sample);

/* A frame that stands for missing stacks or frames, and so cannot regress. */
bool is_placeholder(const char *name);
