/* Chooses the slots of a fiber pool that a poll reads, each with a known chance. It reads no clock and no process.
 *
 * Slots are put in strata by what was last seen in them, and each stratum gets an equal part of the reads, so a few
 * busy fibers are not drowned by a crowd of idle ones. The chances depend only on the past, so a stale stratum costs
 * precision but gives no bias. A draw takes time in proportion to its reads, and not to the slots. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct drawn_slot {
    uint32_t slot;
    double weight; /* 1 / its chance */
};

struct fiber_draw;

struct fiber_draw *fiber_draw_new(uint32_t seed);
void fiber_draw_free(struct fiber_draw *draw);

uint32_t fiber_draw_slots(const struct fiber_draw *draw);

/* `number` is that of a known slot, or of the next. `fiber` is 0 if it is empty, and `depth` is that of its stack. */
void fiber_draw_note(struct fiber_draw *draw, uint32_t number, uint64_t fiber, uint64_t depth);

/* Of struct drawn_slot: at most `reads`, or else one from each stratum. */
GArray *fiber_draw_take(struct fiber_draw *draw, uint32_t reads);
