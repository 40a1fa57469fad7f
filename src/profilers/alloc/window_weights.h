/* The buffers that one tier sampled in its windows during one period, until their weights are known.
 *
 * A process runs slower in a window, many times so if it does little but call malloc. So a window counts only for the
 * time that its traps left to the process. What error is left shows in the VM's count of allocations, which needs no
 * probe: the windows give an estimate of that too, and each row is corrected by as much as its bytes go with the
 * windows' allocations. That is the regression estimator, through the origin. */
#pragma once

#include "sample/profile_builder.h"

struct window_weights;

/* A cycle, or the part of one that lies in the period. Without a window it has only its allocations. */
struct probed_cycle {
    uint64_t allocations;
    uint64_t window_allocations;
    double stands_for_ns; /* the time that the window represents */
    double window_ns;
    double taken_ns; /* from the process in the window, by traps and samples */
    double scale;    /* that the kernel gave the window's weights */
};

/* Over all periods. The live heap's buffers keep the kernel's weights, and are corrected by the ratio. */
struct window_totals {
    double raw_bytes;
    double bytes;
    double variance; /* beyond that of the samples */
};

struct window_weights *window_weights_new(void);
void window_weights_free(struct window_weights *self);

void window_weights_add(struct window_weights *self, row_id row, uint32_t weight, uint32_t bytes);
void window_weights_end_cycle(struct window_weights *self, const struct probed_cycle *cycle); /* that had those */

/* Credits the rows, adds to the totals, and starts afresh. If there was no window, the cycles wait for the next one. */
void window_weights_enter(struct window_weights *self, struct profile_builder *builder, struct window_totals *totals);
