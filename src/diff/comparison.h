/* Runs of a base and runs of something new, and the verdict that judge.h gives them. */
#pragma once

#include "diff/noise.h"
#include "profile/function_table.h"
#include "util/errors.h"

#define TOTAL_NAME "(total)"
#define TOTAL_FUNCTION UINT32_MAX
#define MIN_SAMPLES 100        /* on a side */
#define FALSE_ALARM_RATE 0.005 /* of a whole comparison, however many functions it has */

enum side {
    SIDE_BASE,
    SIDE_NEW,
    SIDES
};

/* How the two sides' runs were made. */
enum schedule {
    SCHEDULE_UNKNOWN,
    SCHEDULE_TURNS, /* in pairs, one run after the other */
    SCHEDULE_TWINS, /* in pairs, both at once on one core */
};

struct criteria {
    bool gated;        /* without it nothing fails */
    double fail_above; /* these two are fractions */
    double min_share;
    bool normalize;
    bool filtered;               /* the profiles have passed through a filter */
    const struct hiding *hiding; /* may be NULL */
    enum schedule schedule;
};

enum verdict {
    VERDICT_PASS,
    VERDICT_REGRESSION,
    VERDICT_UNDECIDED, /* something grew beyond the limit, and may or may not be a regression */
    VERDICT_TOO_FEW_SAMPLES,
};

struct change {
    const char *name;
    const char *label; /* the name, made unique */
    uint32_t function; /* or TOTAL_FUNCTION */
    struct difference values;
    double p_value;   /* times the number of tests (Bonferroni), up to 1 */
    bool significant; /* beyond noise, and at least the least share */
    bool regressed;
    bool doubtful;    /* large enough to fail, but noise may explain it */
    bool suspect;     /* doubtful, and too unlikely as noise to pass */
    bool settled;     /* it is clear which side of the limit it is on */
    double inherited; /* of a function that the base lacks, what its caller had before under other names */
    bool origin;      /* the growth starts here, and is not passed on from another that comes earlier in the list */
    uint32_t rank;    /* among the origins, from 0 */
    const char *file; /* where the new side defines it, or NULL */
    int32_t line;
    bool core; /* it is part of Ruby */
};

struct comparison {
    struct criteria criteria;
    GPtrArray *runs[SIDES]; /* of struct run */
    const char *type;
    const char *unit;
    bool exact;
    double samples[SIDES];
    GArray *endpoints; /* if each side is one run of merged periods, what traffic_level gave for them; else NULL */

    /* Set by comparison_judge. */
    struct function_table *functions;
    struct design design;
    double tests; /* among which the false alarms are divided */
    double speed; /* with --normalize, the factor by which the new side's machine is taken to be slower; else 1 */
    enum verdict verdict;
    char *reason;                 /* why there are too few samples, or NULL */
    const struct change *suspect; /* what leaves it undecided, or NULL */
    bool settled; /* more runs would not change the verdict; of a pass, nothing can have grown beyond the limit */
    struct change total;
    GArray *changes; /* regressions, from where the growth starts; then the other changes, from the largest */
};

struct comparison *comparison_new(const struct criteria *criteria);
void comparison_free(struct comparison *comparison);

typedef struct comparison Comparison;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)

/* Takes the profile. It fails if that cannot be compared with those before it. */
bool comparison_add(struct comparison *comparison, enum side side, struct profile *profile, uint32_t type,
                    GError **error);

/* A sample that functions are charged with. */
struct compared_stack {
    enum side side;
    double value;              /* its part in the mean of that side's scaled runs */
    size_t count;              /* of its functions; one that recurses is there once, at its innermost call */
    const uint32_t *functions; /* leaf first */
    const uint32_t *depths;    /* of each, from 1 at the root */
};

/* Of every run, once they are tallied. */
void comparison_visit_stacks(const struct comparison *comparison,
                             void (*visit)(void *context, const struct compared_stack *stack), void *context);

static inline double change_amount(const struct change *change)
{
    return change->values.new - change->values.base;
}
