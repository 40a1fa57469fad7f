/* Gives a comparison its verdict: at once, or pair by pair to stop as soon as the answer is clear. */
#pragma once

#include "diff/comparison.h"

/* Once each side has a run, and again after more are added. It spends `share` of FALSE_ALARM_RATE, so the shares of all
 * the calls must add up to at most 1. It fails if too much of a side has no stack. */
bool comparison_judge(struct comparison *comparison, double share, GError **error);

const char *comparison_advice(const struct comparison *comparison); /* how to get more samples */

enum sequential_result {
    LOOK_NOT_DUE,
    LOOK_UNCLEAR,
    LOOK_FINAL,  /* the comparison has its verdict */
    LOOK_FAILED, /* the error is set */
};

/* Call it after each pair. It looks after 3, 4, 5, 6, 7, 9, 11, 14 … pairs. These early looks share half of
 * FALSE_ALARM_RATE equally, and the last has the other half, so the rate holds whenever it stops. */
enum sequential_result sequential_look(struct comparison *comparison, GError **error);

/* The last look, when there is no time for more pairs. */
bool sequential_finish(struct comparison *comparison, GError **error);
