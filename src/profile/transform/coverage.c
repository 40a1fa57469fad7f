#include "profile/transform/coverage.h"

#include "profile/comments.h"
#include "profile/labels.h"

#include <math.h>
#include <string.h>

/* Samples without a time, such as Lost Samples, widen no span if they are at most this share of those with one. */
#define UNTIMED_SHARE 0.05

struct timing {
    double timed[PROFILE_MAX_TYPES]; /* sums of values without their signs */
    double untimed[PROFILE_MAX_TYPES];
    int64_t last_ns; /* the latest time of a sample */
};

static struct timing timing_of(const struct profile *profile)
{
    struct timing timing = {.last_ns = profile_get_header(profile)->start_ns};
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *time = profile_find_label(profile, &sample, LABEL_END_TIMESTAMP);
        timing.last_ns = time ? MAX(timing.last_ns, time->number) : timing.last_ns;
        for (uint32_t type = 0; type < profile_types(profile)->len; type++)
            (time ? timing.timed : timing.untimed)[type] += fabs((double)sample.values[type]);
    }
    return timing;
}

static struct time_span span_of(const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    return (struct time_span){header->start_ns, header->start_ns + header->duration_ns};
}

static double length_of(struct time_span span)
{
    return span.end_ns > span.start_ns ? (double)((uint64_t)span.end_ns - (uint64_t)span.start_ns) : 0;
}

static struct time_span intersection(struct time_span a, struct time_span b)
{
    return (struct time_span){MAX(a.start_ns, b.start_ns), MIN(a.end_ns, b.end_ns)};
}

/* Both allow TIME_SLACK, and treat a `part` of length 0 as an instant. */
static bool contains(struct time_span span, struct time_span part)
{
    return part.start_ns < span.end_ns && part.end_ns >= span.start_ns &&
           length_of(intersection(span, part)) >= (1 - TIME_SLACK) * length_of(part);
}

static bool overlaps(struct time_span span, struct time_span part)
{
    return contains(span, part) ||
           length_of(intersection(span, part)) > TIME_SLACK * MIN(length_of(span), length_of(part));
}

/* Where a type's samples without a time ended. */
static struct time_span untimed_span(const struct profile *profile, const struct timing *timing, uint32_t type)
{
    const char *lost = comment_of(profile, "lost.timestamps");
    struct time_span span = span_of(profile);
    if (lost && strcmp(lost, "0") != 0 && timing->timed[type] > 0)
        span.start_ns = MIN(timing->last_ns, span.end_ns);
    return span;
}

/* Where they began. A wait may have begun long before it found the timeline full. */
static struct time_span untimed_reach(const struct profile *profile, const struct timing *timing, uint32_t type)
{
    return strcmp(profile_type_name(profile, type), TYPE_WALL_TIME) == 0 ? span_of(profile)
                                                                         : untimed_span(profile, timing, type);
}

static bool must_widen(const struct profile *profile, const struct timing *timing, uint32_t type,
                       struct time_span asked)
{
    struct time_span untimed = untimed_span(profile, timing, type);
    bool overflowed = untimed.start_ns > span_of(profile).start_ns;
    /* A heap that has emptied has no samples, and still replaces an earlier one. */
    bool has_untimed = timing->timed[type] == 0
                           ? timing->untimed[type] > 0 || timing->last_ns == untimed.start_ns
                           : timing->untimed[type] > (overflowed ? 0 : UNTIMED_SHARE * timing->timed[type]);
    return has_untimed && overlaps(asked, untimed);
}

struct coverage coverage_of(const struct profile *profile, int type, struct time_span asked)
{
    struct timing timing = timing_of(profile);
    struct coverage coverage = {.span = asked};
    if (type >= 0 && must_widen(profile, &timing, (uint32_t)type, asked)) {
        struct time_span needed = untimed_reach(profile, &timing, (uint32_t)type);
        coverage.widened = !contains(asked, needed);
        coverage.span = (struct time_span){MIN(asked.start_ns, needed.start_ns), MAX(asked.end_ns, needed.end_ns + 1)};
    } else if (timing.last_ns == span_of(profile).start_ns && !overlaps(asked, span_of(profile))) {
        coverage.span.end_ns = coverage.span.start_ns;
    }
    for (uint32_t other = 0; other < profile_types(profile)->len; other++) {
        struct time_span needed = untimed_reach(profile, &timing, other);
        if (contains(coverage.span, needed))
            coverage.untimed_types |= UINT64_C(1) << other;
        else if (timing.untimed[other] > 0 && overlaps(coverage.span, needed))
            coverage.partial_types |= UINT64_C(1) << other;
    }
    return coverage;
}

bool time_span_within(const struct profile *profile, struct time_span span, struct time_span *part)
{
    *part = intersection(span, span_of(profile));
    return length_of(*part) > 0 || contains(span, span_of(profile));
}

static gint compare_starts(gconstpointer left, gconstpointer right)
{
    const struct time_span *a = left;
    const struct time_span *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

int64_t time_spans_length(GArray *spans)
{
    g_array_sort(spans, compare_starts);
    int64_t length_ns = 0;
    int64_t end_ns = 0;
    for (guint index = 0; index < spans->len; index++) {
        struct time_span span = g_array_index(spans, struct time_span, index);
        length_ns += MAX(span.end_ns - MAX(span.start_ns, end_ns), 0);
        end_ns = MAX(end_ns, span.end_ns);
    }
    return length_ns;
}
