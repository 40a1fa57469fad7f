/* What a recording collects, and at what cost. */
#pragma once

#include "ruby/symbols/backtrace.h"
#include "sample/rules/rules.h"
#include "util/clock.h"

#define DRAIN_INTERVAL_NS (250 * MILLISECOND_NS) /* the longest that records wait, with more than `cpu` */

struct recording_options {
    uint32_t rate_hz;
    bool cpu;
    bool wall;
    bool timeline;
    bool allocations;
    bool exact;
    bool heap_sizes;
    bool rss;
    bool native;
    bool command_lines;     /* `process name` is the whole title */
    uint32_t heap_every;    /* one sampled object in this many is tracked; 0 without the live heap */
    double overhead_target; /* a share of one core for each process; 0 is off */
    double host_overhead;   /* in cores, for all of them and the profiler together; 0 is off */
    uint64_t gvl_threshold_ns;
    uint32_t tracers;                /* enum tracers */
    struct label_rules *label_rules; /* NULL for none. Whoever keeps a copy of the options holds a reference. */
    struct backtrace_options frames;
    /* For the agent: the stats keep nothing but counts beyond a period, Rubies that are out of use are forgotten, and
     * every sample keeps the labels of its process, by which the profile will be split. */
    bool endless;
};

/* The age at which a skipped wait for the GVL has its stack taken. Samples come at intervals, so it is well before the
 * threshold. */
static inline uint64_t gvl_backfill_ns(const struct recording_options *options)
{
    return options->gvl_threshold_ns / 4;
}
