/* Wall time that has no stack of its own, and the rows that were sampled from it, which share it by weight. */
#pragma once

#include "sample/profile_builder.h"

struct time_pool {
    uint64_t unplaced_ns;
    GArray *shares; /* NULL while there are none */
};

void time_pool_clear(struct time_pool *pool);

void time_pool_add_share(struct time_pool *pool, row_id row, double weight); /* unless the weight is 0 */
uint32_t time_pool_share_count(const struct time_pool *pool);
void time_pool_move(struct time_pool *from, struct time_pool *to);

/* Credits the time, and drops the shares. With none, the time stays. */
void time_pool_flush(struct time_pool *pool, struct profile_builder *builder);
