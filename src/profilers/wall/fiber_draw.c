#include "profilers/wall/fiber_draw.h"

#include <stdbool.h>
#include <stdlib.h>

enum {
    STRATUM_EMPTY,
    STRATUM_CHANGING,
    FIRST_DEPTH_STRATUM,
    DEPTH_STRATA = 13, /* a prime, since depths are multiples of a frame's size */
    STRATA = FIRST_DEPTH_STRATUM + DEPTH_STRATA,
    LOOKS_TO_SETTLE = 8,
};

struct slot {
    uint64_t fiber;
    uint64_t depth;
    uint32_t place; /* in its stratum */
    uint32_t stratum;
    uint32_t looks_left; /* without a change, until it has settled */
};

struct fiber_draw {
    GRand *random;
    GArray *slots;
    GArray *strata[STRATA]; /* of slots' numbers */
};

struct fiber_draw *fiber_draw_new(uint32_t seed)
{
    struct fiber_draw *draw = g_new(struct fiber_draw, 1);
    draw->random = g_rand_new_with_seed(seed);
    draw->slots = g_array_new(FALSE, FALSE, sizeof(struct slot));
    for (size_t index = 0; index < STRATA; index++)
        draw->strata[index] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return draw;
}

void fiber_draw_free(struct fiber_draw *draw)
{
    for (size_t index = 0; index < STRATA; index++)
        g_array_unref(draw->strata[index]);
    g_array_unref(draw->slots);
    g_rand_free(draw->random);
    g_free(draw);
}

uint32_t fiber_draw_slots(const struct fiber_draw *draw)
{
    return draw->slots->len;
}

static void leave_stratum(struct fiber_draw *draw, const struct slot *slot)
{
    GArray *members = draw->strata[slot->stratum];
    g_array_index(draw->slots, struct slot, g_array_index(members, uint32_t, members->len - 1)).place = slot->place;
    g_array_remove_index_fast(members, slot->place);
}

void fiber_draw_note(struct fiber_draw *draw, uint32_t number, uint64_t fiber, uint64_t depth)
{
    bool is_new = number == draw->slots->len;
    if (is_new)
        g_array_append_vals(draw->slots, &(struct slot){.fiber = fiber, .depth = depth}, 1);
    struct slot *slot = &g_array_index(draw->slots, struct slot, number);
    bool changed = slot->fiber != fiber || slot->depth != depth;
    slot->looks_left = changed ? LOOKS_TO_SETTLE : slot->looks_left - (slot->looks_left > 0);
    slot->fiber = fiber;
    slot->depth = depth;

    uint32_t settled = fiber ? (uint32_t)(FIRST_DEPTH_STRATUM + depth % DEPTH_STRATA) : STRATUM_EMPTY;
    uint32_t stratum = slot->looks_left ? STRATUM_CHANGING : settled;
    if (!is_new && stratum == slot->stratum)
        return;
    if (!is_new)
        leave_stratum(draw, slot);
    slot->stratum = stratum;
    slot->place = draw->strata[stratum]->len;
    g_array_append_val(draw->strata[stratum], number);
}

static int by_size(const void *one, const void *other)
{
    return (int)(*(const GArray *const *)one)->len - (int)(*(const GArray *const *)other)->len;
}

/* From the smallest stratum, so that the larger get what it cannot use. Within one, the reads are evenly spaced from a
 * random start. */
GArray *fiber_draw_take(struct fiber_draw *draw, uint32_t reads)
{
    const GArray *strata[STRATA];
    for (size_t index = 0; index < STRATA; index++)
        strata[index] = draw->strata[index];
    qsort(strata, STRATA, sizeof(const GArray *), by_size);

    GArray *drawn = g_array_new(FALSE, FALSE, sizeof(struct drawn_slot));
    for (uint32_t index = 0; index < STRATA; index++) {
        uint64_t size = strata[index]->len;
        uint64_t count = MIN(size, MAX((reads - MIN(drawn->len, reads)) / (STRATA - index), 1));
        uint64_t start = size ? (uint64_t)g_rand_int_range(draw->random, 0, (gint32)size) : 0;
        for (uint64_t step = 0; step < count; step++) {
            struct drawn_slot slot = {g_array_index(strata[index], uint32_t, (start + step * size) / count),
                                      (double)size / (double)count};
            g_array_append_val(drawn, slot);
        }
    }
    return drawn;
}
