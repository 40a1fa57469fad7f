/* A profile's methods or lines, ranked by what they cost. */
#pragma once

#include "profile/analysis/sampling_error.h"

/* The error is 0 if the value is exact, and if it is not known. */
struct sampled_sum {
    int64_t value;
    struct sampling_error error;
};

struct ranked_method {
    const char *name; /* these three are as in struct function_info, and are borrowed from the ranker */
    const char *label;
    const char *file;
    int32_t first_line;
    int32_t line;  /* in a ranking of lines; 0 for frames that have none */
    int64_t self;  /* as the leaf */
    int64_t total; /* anywhere in the stack, counted once for each sample */
    struct sampling_error self_error;
    struct sampling_error total_error;
};

struct ranker;

struct ranker *ranker_new(const struct profile *profile, uint32_t type); /* borrows it */
void ranker_free(struct ranker *ranker);

typedef struct ranker Ranker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranker, ranker_free)

enum sampling_kind ranker_sampling(const struct ranker *ranker);

/* The whole of wall time or of allocations is counted, and only its parts are sampled. */
bool total_is_counted(const struct profile *profile, uint32_t type);
struct sampled_sum ranker_total(const struct ranker *ranker); /* with no error if it is counted */

/* `samples` holds the numbers of those that count, or is NULL for all. */
struct sampled_sum ranker_sum(const struct ranker *ranker, const GArray *samples);

/* Each gives an array of struct ranked_method, with the largest `self` first. */
GArray *ranker_methods(struct ranker *ranker, const GArray *samples);

/* A line's `self` includes the C methods and the collections that it set off, as they have no line of their own.
 * Ruby code whose line is not known has a row with line 0. */
GArray *ranker_lines(struct ranker *ranker, const GArray *samples);

gint ranked_method_compare(gconstpointer left, gconstpointer right); /* that order */
gint ranked_method_compare_totals(gconstpointer left, gconstpointer right);
