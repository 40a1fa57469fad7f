/* Wall time and waits that have no stack of their own, and the rows that were sampled from them, which share them by
 * weight. */
#pragma once

#include "sample/profile_builder.h"

#define LAST_RESORT_WEIGHT 1e-6 /* for each nanosecond: a row with it counts only if the pool has no sampled one */

struct time_pool {
    uint64_t unplaced_ns;
    uint64_t unplaced_waits;
    GArray *shares; /* these two are NULL while there are none */
    GArray *wait_shares;
};

void time_pool_clear(struct time_pool *pool);

/* Each does nothing if the weight is 0. Waits that are not to be counted have their share too, with ROW_NONE. */
void time_pool_add_share(struct time_pool *pool, row_id row, double weight);
void time_pool_add_wait_share(struct time_pool *pool, row_id row, double weight);

uint32_t time_pool_share_count(const struct time_pool *pool); /* of time */
void time_pool_move(struct time_pool *from, struct time_pool *to);

/* Credits both, and drops the shares. What has none stays. */
void time_pool_flush(struct time_pool *pool, struct profile_builder *builder);
