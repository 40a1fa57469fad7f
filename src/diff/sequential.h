/* Judging pairs of runs as they come, to stop as soon as the answer is clear.
 *
 * It looks after 3, 4, 5, 6, 7, 9, 11, 14 … pairs. These early looks share half of FALSE_ALARM_RATE equally, and the
 * last has the other half, so the rate holds whenever it stops. */
#pragma once

#include "diff/comparison.h"

enum sequential_result {
    LOOK_NOT_DUE,
    LOOK_UNCLEAR,
    LOOK_FINAL,  /* the comparison has its verdict */
    LOOK_FAILED, /* the error is set */
};

/* Call it after each pair. */
enum sequential_result sequential_look(struct comparison *comparison, GError **error);

/* The last look, when there is no time for more pairs. */
bool sequential_finish(struct comparison *comparison, GError **error);
