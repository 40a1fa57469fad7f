/* The draw of a fiber pool's slots for a poll, on simulated fibers. */
#include "profilers/wall/fiber_draw.h"

#include "support/expect.h"

enum {
    READS = 12,
    CROWD = 10000,
    IDLE_DEPTH = 560,
    BUSY_DEPTH = 1120,
};

TestSuite(fiber_draw, .timeout = TEST_TIMEOUT_SECONDS);

Test(fiber_draw, few_reads_stand_for_every_slot_and_a_crowd_drowns_no_rare_fiber)
{
    struct fiber_draw *draw = fiber_draw_new(1);
    for (uint32_t slot = 0; slot <= CROWD; slot++)
        fiber_draw_note(draw, slot, slot % 3 || !slot ? slot + 1 : 0, slot ? IDLE_DEPTH : BUSY_DEPTH);

    g_autoptr(GArray) drawn = fiber_draw_take(draw, READS);
    double total = 0;
    double rare = 0;
    for (guint index = 0; index < drawn->len; index++) {
        const struct drawn_slot *slot = &g_array_index(drawn, struct drawn_slot, index);
        total += slot->weight;
        rare += slot->slot == 0 ? slot->weight : 0;
    }
    cr_expect_eq(drawn->len, READS);
    cr_expect_float_eq(total, CROWD + 1, 1e-6);
    cr_expect_float_eq(rare, 1, 1e-9);
    fiber_draw_free(draw);
}

/* Each fiber is busy for 20 polls in 200, which moves it to better odds only once it has been read. */
Test(fiber_draw, time_is_unbiased_though_what_is_read_changes_the_odds)
{
    const uint32_t fibers = 300;
    const uint32_t polls = 40000;
    struct fiber_draw *draw = fiber_draw_new(2);
    for (uint32_t slot = 0; slot < fibers; slot++)
        fiber_draw_note(draw, slot, slot + 1, IDLE_DEPTH);

    double busy = 0;
    for (uint32_t poll = 0; poll < polls; poll++) {
        g_autoptr(GArray) drawn = fiber_draw_take(draw, READS);
        for (guint index = 0; index < drawn->len; index++) {
            const struct drawn_slot *slot = &g_array_index(drawn, struct drawn_slot, index);
            gboolean is_busy = (poll + 37 * slot->slot) % 200 < 20;
            busy += is_busy ? slot->weight : 0;
            fiber_draw_note(draw, slot->slot, slot->slot + 1, is_busy ? BUSY_DEPTH : IDLE_DEPTH);
        }
    }
    cr_expect_float_eq(busy / polls / fibers, 0.1, 0.003);
    fiber_draw_free(draw);
}
