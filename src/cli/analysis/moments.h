/* The times that --since and --until take. */
#pragma once

#include "profile/transform/coverage.h"
#include "util/errors.h"

enum moment_kind {
    MOMENT_NONE,
    MOMENT_ABSOLUTE,    /* `ns` is since the epoch */
    MOMENT_FROM_START,  /* since the start of the earliest profile */
    MOMENT_TIME_OF_DAY, /* on the local clock, since 00:00 */
};

struct moment {
    enum moment_kind kind;
    int64_t ns;
};

/* 90s, -5m (before now), 14:30 or 2026-01-31T14:00. */
bool moment_parse(struct moment *moment, const char *option, const char *text, GError **error);

bool moment_needs_profiles(struct moment moment); /* whether it depends on when they were recorded */

/* `recorded` reaches from the earliest profile's start to the latest one's end. A time of day is the last such time
 * at the end of that, or for `until`, the first after `since`. */
struct time_span moments_resolve(struct moment since, struct moment until, struct time_span recorded);
