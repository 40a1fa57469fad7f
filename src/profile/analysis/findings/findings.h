/* What a profile shows that is worth a user's attention, as figures and with no wording. A finding is left out if it is
 * too small to matter, or has too few samples. */
#pragma once

#include "profile/analysis/findings/digest.h"
#include "util/clock.h"

#define MOST 0.5 /* these two are shares */
#define NEARLY_ALL 0.9
#define LEAST_NS (5 * (int64_t)MILLISECOND_NS)       /* that is worth showing */
#define SHORT_WAIT_NS (10 * (int64_t)MILLISECOND_NS) /* a mean below this */

/* In the order in which they are listed. */
enum finding_kind {
    FINDING_RETAINED = RETAINED_OBJECTS,    /* the live heap that one line allocated */
    FINDING_NEW_PAGES = RETAINED_NEW_PAGES, /* the pages that one line made resident */
    FINDING_COPIED_PAGES = RETAINED_COPIED_PAGES,
    FINDING_ENDPOINT,     /* wall time, or without that CPU time */
    FINDING_LINE,         /* CPU time at one of the app's lines, with the libraries that it calls */
    FINDING_QUERY_LOOP,   /* waits on the database within a loop, many or not counted: an N+1 */
    FINDING_SHORT_WAITS,  /* any other line with many short waits */
    FINDING_SLOW_QUERIES, /* these three are a line's longer waits, or its waits that were not counted */
    FINDING_SLOW_CALLS,
    FINDING_OTHER_WAITS,
    FINDING_POOL,       /* waits for a pooled connection, at all lines */
    FINDING_EXCEPTIONS, /* CPU time, at all lines */
    FINDING_GVL,
    FINDING_CPU_QUEUE,
    FINDING_GC,
    FINDING_JIT,    /* the CPU time of the processes that have it */
    FINDING_METHOD, /* self, by the digest's type */
    FINDING_KINDS
};

enum time_part {
    PART_CPU,
    PART_GC,
    PART_GVL,
    PART_DATABASE,
    PART_OTHER,
    TIME_PARTS
};

struct named_part {
    enum activity activity;
    struct sampled_sum time;
};

enum whole {
    WHOLE_CPU_TIME,
    WHOLE_REQUEST_TIME, /* the wall time of endpoints and jobs */
    WHOLE_BUSY_TIME,    /* all wall time that is not idle */
    WHOLE_TYPE,         /* all of the digest's type */
};

/* What shows more of a finding, by the names of `report`'s options. Any text may be NULL. */
struct finding_filters {
    const char *type;
    enum activity activities; /* 0 for all samples */
    bool in_endpoints;        /* only samples that have one */
    const char *group_by;
    bool app_lines;
    const char *page; /* the value of that label */
};

/* A text is empty where it is not known, or where no one value has most of the amount. */
struct finding {
    enum finding_kind kind;
    struct sampled_sum amount;
    struct sampled_sum whole;
    enum whole whole_kind;
    struct finding_filters filters;

    const char *name; /* of an endpoint, a JIT or a method */
    const char *line; /* the app's, as PATH:LINE */
    const char *method;
    const char *call; /* the library's method that the line is in */

    /* Of a finding that spans lines: how much is at `line`. For the GVL, that is of what its holders ran. */
    struct sampled_sum at_line;
    struct sampled_sum at_all_lines;

    enum activity activity; /* of a line's waits; ACTIVITY_RAISING for a line that mostly does that */
    struct wait_sum waits;
    int64_t wait_count; /* with an estimate for the time that was polled; 0 if too few were counted for one */
    const char *statement;
    const char *peer;
    bool has_other_peers; /* or waits whose peer is not known */
    const char *within;   /* as FACET_WITHIN */
    bool on_puma;
    bool lacks_cpus; /* threads queued for a CPU for longer than they had one, and so did the GVL's holders */

    /* For a pool: the line with most waits in a transaction that are not the database's, and their time. */
    const char *holder_line;
    struct sampled_sum holder_waits;

    struct sampled_sum parts[TIME_PARTS]; /* of an endpoint */
    struct named_part other_parts[2];     /* the largest within PART_OTHER, or all zeros */
    struct sampled_sum total;             /* of a method */
    uint32_t others;                      /* for an endpoint, how many have less time */
};

/* Of struct finding, by kind and then the largest first. They borrow from the digest, until the next call. */
GArray *findings_of(struct digest *digest);
