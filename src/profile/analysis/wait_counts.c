#include "profile/analysis/wait_counts.h"

#include "profile/labels.h"

struct wait_columns wait_columns_of(const struct profile *profile)
{
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    return (struct wait_columns){wall, wall >= 0 ? profile_find_type(profile, TYPE_WAIT_COUNT) : -1};
}

struct wait_sum wait_sum_of(const struct profile *profile, struct wait_columns columns, const struct sample *sample)
{
    if (columns.count < 0 ||
        state_is_runnable(profile_find_text(profile, sample, LABEL_STATE, (char[LABEL_DIGITS]){0})))
        return (struct wait_sum){0};
    if (profile_find_label(profile, sample, LABEL_POLLED))
        return (struct wait_sum){.polled_ns = sample->values[columns.wall]};
    return (struct wait_sum){sample->values[columns.count], sample->values[columns.wall], 0};
}
