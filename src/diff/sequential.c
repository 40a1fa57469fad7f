#include "diff/sequential.h"

#define LOOK_SPACING 1.3

enum {
    FIRST_LOOK = 3,
    EARLY_LOOKS = 22 /* the last look is then at 646 pairs at the latest */
};

enum sequential_result sequential_look(struct comparison *comparison, GError **error)
{
    guint pairs = comparison->runs[SIDE_BASE]->len;
    guint due = FIRST_LOOK;
    guint earlier = 0;
    for (; due < pairs; earlier++)
        due = MAX(due + 1, (guint)(due * LOOK_SPACING));
    if (due != pairs)
        return LOOK_NOT_DUE;
    if (earlier >= EARLY_LOOKS)
        return sequential_finish(comparison, error) ? LOOK_FINAL : LOOK_FAILED;
    if (!comparison_judge(comparison, 0.5 / EARLY_LOOKS, error))
        return LOOK_FAILED;
    return comparison->settled ? LOOK_FINAL : LOOK_UNCLEAR;
}

bool sequential_finish(struct comparison *comparison, GError **error)
{
    return comparison_judge(comparison, 0.5, error);
}
