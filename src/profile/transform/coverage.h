/* Which samples of a profile count for a span of time.
 *
 * A sample without a time may be from anywhere in its profile, or if it found the timeline full, from anywhere after
 * that. Such samples count all together or not at all, so a span that reaches into them is widened to hold them all. */
#pragma once

#include "profile/profile.h"

/* Since the epoch; the end is not included. */
struct time_span {
    int64_t start_ns;
    int64_t end_ns;
};

/* Periods do not end exactly on time, so an overlap or a gap up to this share of a span is ignored. */
#define TIME_SLACK 0.02

struct coverage {
    struct time_span span;  /* of the samples with a time that count */
    uint64_t untimed_types; /* a bit for each type whose samples without a time count */
    uint64_t partial_types; /* and for each that lacks some of those that may be in the span */
    bool widened;
};

#define FULL_COVERAGE ((struct coverage){{INT64_MIN, INT64_MAX}, .untimed_types = UINT64_MAX})

/* The span is widened for `type` alone, and for none with -1. */
struct coverage coverage_of(const struct profile *profile, int type, struct time_span asked);

int64_t time_spans_length(GArray *spans); /* of their union; it sorts them */

/* The part of the profile's time that is in the span. False if there is none. */
bool time_span_within(const struct profile *profile, struct time_span span, struct time_span *part);
