/* A profile's methods or lines, ranked by what they cost. */
#pragma once

#include "profile/analysis/sampling_error.h"
#include "profile/analysis/wait_counts.h"
#include "profile/function_table.h"

struct ranked_method {
    const char *name; /* these three are as in struct function_info, and are borrowed from the ranker */
    const char *label;
    const char *file;
    uint32_t function; /* its number among ranker_functions */
    int32_t first_line;
    int32_t line;             /* in a ranking of lines; 0 for frames that have none */
    struct sampled_sum self;  /* as the leaf */
    struct sampled_sum total; /* anywhere in the stack, counted once for each sample */
    struct wait_sum waits;    /* in the total, if that is of wall time */
};

struct ranker;

struct ranker *ranker_new(const struct profile *profile, uint32_t type); /* borrows it */
void ranker_free(struct ranker *ranker);

typedef struct ranker Ranker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranker, ranker_free)

/* What the rows of a ranking are parts of. */
struct ranked_whole {
    enum sampling_kind sampling;
    const char *unit;
    struct sampled_sum sum;   /* of all the samples */
    struct sampled_sum total; /* the same, with no error if it is counted */
};

const struct ranked_whole *ranker_whole(const struct ranker *ranker);

const struct profile *ranker_profile(const struct ranker *ranker);
const struct function_table *ranker_functions(const struct ranker *ranker);
struct sampled_sum ranker_value_of(const struct ranker *ranker, uint32_t sample);

/* The whole of wall time or of allocations is counted, and only its parts are sampled. */
bool total_is_counted(const struct profile *profile, uint32_t type);

/* `samples` holds the numbers of those that count, or is NULL for all. */
struct sampled_sum ranker_sum(const struct ranker *ranker, const GArray *samples);
struct wait_sum ranker_waits(const struct ranker *ranker, const GArray *samples); /* empty but for wall time */

/* A line's `self` includes the C methods and the collections that it set off, as they have no line of their own.
 * Ruby code whose line is not known has a row with line 0. After --app, a library call counts as a C method does. */
struct ranking_order {
    bool of_lines; /* and not of methods */
    bool by_total; /* and not by self */
};

/* Gives an array of struct ranked_method, with the largest first. */
GArray *ranker_rank(struct ranker *ranker, const GArray *samples, struct ranking_order order);

/* The row that a location counts for in a ranking of lines. */
struct ranked_line {
    uint32_t row;
    const struct ranked_method *method; /* its names, without sums */
    bool in_source;                     /* if not, its cost is that of the line that called it */
    bool in_app;                        /* it would still be in source after --app */
};

struct ranked_line ranker_line_at(struct ranker *ranker, uint32_t location);

gint ranked_method_compare(gconstpointer left, gconstpointer right); /* by self */
