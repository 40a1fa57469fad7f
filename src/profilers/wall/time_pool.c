#include "profilers/wall/time_pool.h"

#include <math.h>

struct share {
    row_id row;
    double weight;
};

void time_pool_clear(struct time_pool *pool)
{
    g_clear_pointer(&pool->shares, g_array_unref);
    g_clear_pointer(&pool->wait_shares, g_array_unref);
}

static void add_share(GArray **shares, struct share share)
{
    if (share.weight <= 0)
        return;
    if (!*shares)
        *shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_array_append_val(*shares, share);
}

void time_pool_add_share(struct time_pool *pool, row_id row, double weight)
{
    add_share(&pool->shares, (struct share){row, weight});
}

void time_pool_add_wait_share(struct time_pool *pool, row_id row, double weight)
{
    add_share(&pool->wait_shares, (struct share){row, weight});
}

uint32_t time_pool_share_count(const struct time_pool *pool)
{
    return pool->shares ? pool->shares->len : 0;
}

static void copy_shares(const GArray *from, GArray **to)
{
    for (guint index = 0; from && index < from->len; index++)
        add_share(to, g_array_index(from, struct share, index));
}

void time_pool_move(struct time_pool *from, struct time_pool *to)
{
    copy_shares(from->shares, &to->shares);
    copy_shares(from->wait_shares, &to->wait_shares);
    to->unplaced_ns += from->unplaced_ns;
    to->unplaced_waits += from->unplaced_waits;
    time_pool_clear(from);
    *from = (struct time_pool){0};
}

/* It is the running sum that is rounded, so the parts add up to the whole, and small ones are not always lost. */
static void share_out(const GArray *shares, uint64_t *unplaced, struct profile_builder *builder, enum value_kind kind)
{
    if (!shares)
        return;
    double whole = 0;
    for (guint index = 0; index < shares->len; index++)
        whole += g_array_index(shares, struct share, index).weight;
    double so_far = 0;
    uint64_t given = 0;
    for (guint index = 0; index < shares->len; index++) {
        struct share share = g_array_index(shares, struct share, index);
        so_far += share.weight;
        uint64_t due = index + 1 < shares->len ? (uint64_t)round((double)*unplaced * (so_far / whole)) : *unplaced;
        builder_add_value(builder, share.row, kind, due - given);
        given = due;
    }
    *unplaced = 0;
}

void time_pool_flush(struct time_pool *pool, struct profile_builder *builder)
{
    share_out(pool->shares, &pool->unplaced_ns, builder, VALUE_WALL_TIME);
    share_out(pool->wait_shares, &pool->unplaced_waits, builder, VALUE_WAIT_COUNT);
    time_pool_clear(pool);
}
