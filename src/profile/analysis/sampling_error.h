/* How far sampling alone may have moved a value from the truth.
 *
 * Take each sample's error, add those of the samples that make up a value, and only then ask for the variance. It is
 * worked out from a profile's own columns and comments, so it holds after merging, filtering and a trip through pprof.
 */
#pragma once

#include "profile/variance.h"

enum sampling_kind {
    SAMPLING_EXACT,   /* counted: every error is 0 */
    SAMPLING_KNOWN,   /* sampled by this profiler */
    SAMPLING_UNKNOWN, /* from another profiler: the errors are a guess, which is not to be shown as a fact */
};

/* A row's value in the column, times the factor. With a column of -1, it has 1 sample. */
struct counting {
    int column;
    double factor;
};

/* Of one type of one profile, which it borrows. Only `kind` is for callers. */
struct sampling_model {
    enum sampling_kind kind;
    const struct profile *profile;
    uint32_t type;
    struct counting counting;
    struct variance_columns variances[VARIANCE_PARTS]; /* a row's is the sum of these, unless that is 0 */
    double skipped_ratio;                              /* allocations without a stack, to those with one */
    bool of_memory;
    bool of_wall_time;
    int time_column;     /* for a count of waits, that of their time; else -1 */
    double fiber_ns;     /* of wall time: what a sample of a parked fiber stands for, or 0 */
    bool has_every_wait; /* waits were neither sampled nor polled */
};

/* All zeros for an empty sum. Both fields add up over rows, and variance = independent + correlated². */
struct sampling_error {
    double independent; /* a variance, in the type's unit squared */
    double correlated;  /* a standard deviation that the rows of a sum have in common, in the type's unit */
};

/* The error is 0 if the value is exact, and if it is not known. */
struct sampled_sum {
    int64_t value;
    struct sampling_error error;
};

/* Takes up to one pass over the samples. */
struct sampling_model sampling_model_of(const struct profile *profile, uint32_t type);

double sampling_count(const struct sampling_model *model, const struct sample *sample); /* really taken for this row */
struct sampling_error sampling_error_of(const struct sampling_model *model, const struct sample *sample);
struct sampled_sum sampled_value_of(const struct sampling_model *model, const struct sample *sample); /* to show */

static inline void sampling_error_add(struct sampling_error *sum, struct sampling_error part)
{
    sum->independent += part.independent;
    sum->correlated += part.correlated;
}

static inline void sampled_sum_add(struct sampled_sum *sum, struct sampled_sum part)
{
    sum->value += part.value;
    sampling_error_add(&sum->error, part.error);
}

static inline double sampling_variance_of(struct sampling_error sum)
{
    return sum.independent + sum.correlated * sum.correlated;
}

/* Its square root is the standard error: the truth is within twice that of the value about 19 times in 20. A value that
 * came out low by chance also has too low a variance, so that of one more sample is added. */
static inline double sampled_sum_variance(struct sampled_sum sum)
{
    double grain = sum.value > 0 ? sum.error.independent / (double)sum.value : 0;
    return sampling_variance_of(sum.error) + grain * grain;
}
