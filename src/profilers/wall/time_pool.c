#include "profilers/wall/time_pool.h"

struct share {
    row_id row;
    double weight;
};

void time_pool_clear(struct time_pool *pool)
{
    g_clear_pointer(&pool->shares, g_array_unref);
}

void time_pool_add_share(struct time_pool *pool, row_id row, double weight)
{
    if (weight <= 0)
        return;
    if (!pool->shares)
        pool->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_array_append_vals(pool->shares, &(struct share){row, weight}, 1);
}

uint32_t time_pool_share_count(const struct time_pool *pool)
{
    return pool->shares ? pool->shares->len : 0;
}

static struct share share_at(const struct time_pool *pool, uint32_t index)
{
    return g_array_index(pool->shares, struct share, index);
}

void time_pool_move(struct time_pool *from, struct time_pool *to)
{
    for (uint32_t index = 0; index < time_pool_share_count(from); index++)
        time_pool_add_share(to, share_at(from, index).row, share_at(from, index).weight);
    to->unplaced_ns += from->unplaced_ns;
    from->unplaced_ns = 0;
    time_pool_clear(from);
}

void time_pool_flush(struct time_pool *pool, struct profile_builder *builder)
{
    uint32_t count = time_pool_share_count(pool);
    double weight_left = 0;
    for (uint32_t index = 0; index < count; index++)
        weight_left += share_at(pool, index).weight;
    for (uint32_t index = 0; index < count; index++) {
        struct share share = share_at(pool, index);
        double fraction = index + 1 < count && weight_left > share.weight ? share.weight / weight_left : 1;
        uint64_t part_ns = MIN(pool->unplaced_ns, (uint64_t)((double)pool->unplaced_ns * fraction));
        builder_add_value(builder, share.row, VALUE_WALL_TIME, part_ns);
        pool->unplaced_ns -= part_ns;
        weight_left -= share.weight;
    }
    time_pool_clear(pool);
}
