/* The time of any number of profiles, added up by a few facets. Each finding about time is a query of it.
 *
 * It keeps no stacks, and no reference to a profile. Wall time leaves out idle threads. */
#pragma once

#include "profile/analysis/findings/activities.h"
#include "profile/analysis/wait_counts.h"

/* A value is text, and is empty if the sample has none. */
enum facet {
    FACET_REQUEST,  /* "Puma" in a request on one of its threads, "other" in any other request, job or task */
    FACET_ENDPOINT, /* the label */
    FACET_LINE,     /* the app's innermost, as PATH:LINE, or PATH if the line is not known */
    FACET_METHOD,   /* of that line */
    FACET_CALL,     /* the library's method that it calls */
    FACET_WITHIN,   /* for a wait, WITHIN_LOOP, or if it is not on the database WITHIN_TRANSACTION */
    FACET_PEER,     /* the label */
    FACET_SQL,      /* the label */
    FACET_JIT,      /* its process's comment */
    FACET_COUNT
};

#define REQUEST_ON_PUMA "Puma"
#define WITHIN_LOOP "loop"
#define WITHIN_TRANSACTION "transaction"

enum measure {
    MEASURE_WALL,
    MEASURE_CPU,
    MEASURE_GVL_HELD, /* each thread's CPU time, scaled to the time for which others waited for it */
    MEASURE_COUNT
};

struct tally {
    const char *name; /* the facet's value, in a ranking */
    struct sampled_sum sums[MEASURE_COUNT];
    struct wait_sum waits;
};

struct query {
    enum activity activities;
    bool in_endpoints;
    const char *values[FACET_COUNT]; /* NULL for any */
};

struct breakdown;

struct breakdown *breakdown_new(void);
void breakdown_free(struct breakdown *breakdown);
void breakdown_add(struct breakdown *breakdown, const struct profile *profile);

struct tally breakdown_sum(const struct breakdown *breakdown, const struct query *query);

/* Of struct tally, one for each value that has some of the measure, the largest first. The names last as long as the
 * breakdown. */
GArray *breakdown_rank(const struct breakdown *breakdown, const struct query *query, enum facet facet,
                       enum measure measure);
