/* The sampled allocations of one process in one period, until the VM's own count says how many there really were.
 *
 * The kernel's weights are unbiased, but their sum is only near the count. They are all corrected by one factor, and
 * what they still cannot stand for is left for `Skipped Samples`. */
#pragma once

#include "profilers/alloc/window_spread.h"
#include "sample/profile_builder.h"

/* A larger shortfall is taken for a spell of allocation between two windows, which the sampled stacks did not make. */
#define LARGEST_CORRECTION 2.0

struct weights;

struct weights_entered {
    uint64_t raw; /* the sum of the kernel's weights */
    uint64_t allocations;
    uint64_t bytes;
    double window_dispersion; /* the rows' mean */
};

struct weights *weights_new(void);
void weights_free(struct weights *weights);

/* One object, which is never made to stand for more than `most`. */
void weights_add(struct weights *weights, row_id row, uint32_t weight, uint32_t most, uint32_t bytes);
void weights_add_lost(struct weights *weights, row_id row, uint64_t weight); /* of samples that did not arrive */
void weights_add_withheld(struct weights *weights, uint64_t weight);         /* see shared/sampling/alloc_dealias.h */

/* Credits the rows, so that they come to `counted` or less, and starts afresh. UINT64_MAX keeps the weights as they
 * are. A row's variance is the sum of w × (w - 1 + d) over its samples' weights, where d is the dispersion from
 * `windows`. Its step variance is w × `step_dispersion`: see sample/overdispersion.h. */
struct weights_entered weights_enter(struct weights *weights, struct profile_builder *builder, uint64_t counted,
                                     struct window_spread *windows, double step_dispersion);

struct buffer_estimate {
    double bytes;
    double variance;
    double step_variance; /* the part that errs the same way in each period */
};

/* Only the bytes of large buffers are entered. Their objects are counted by the other samples. */
void weights_enter_buffers(struct profile_builder *builder, row_id row, struct buffer_estimate estimate);
