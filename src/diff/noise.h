/* Whether a difference is more than noise. */
#pragma once

#include "diff/run.h"

/* How the runs were made. */
struct design {
    bool paired;             /* each run of the base has one of the new side that was made beside it */
    double independent_runs; /* the most that a side's runs count for, since drift does not average out */
    double assumed_spread;   /* of the logarithm of one run's value, where there are too few runs to measure it */
};

struct difference {
    double base; /* these two are means over the runs */
    double new;
    double error;   /* the standard error of new - base */
    double p_value; /* the probability that noise alone moves it at least this far in this direction */
};

/* From each run's estimate. Noise is sampling error and the spread between runs. */
struct difference difference_of(const struct design *design, const struct estimate *base, size_t base_runs,
                                const struct estimate *new, size_t new_runs);

/* The probability that Student's distribution is above t, which is not negative. `freedom` may be infinite. */
double student_tail(double t, double freedom);
