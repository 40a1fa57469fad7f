/* The statistics of a recording: what was taken, what was lost and why, and what it cost. */
#pragma once

#include "profile/analysis/findings/digest.h"
#include "shared/records.h"
#include "util/json.h"

enum loss {
    LOSS_BUFFER_FULL,
    LOSS_UNRECOGNISED,
    LOSS_UNEXAMINED,
    LOSS_UNREADABLE,
    LOSS_DETAILS,
    LOSS_TIMESTAMPS,
    LOSS_PROCESS_EVENTS,
    LOSS_PROCESS_TABLE,
    LOSS_THREAD_TABLE,
    LOSS_ALLOCATIONS,
    LOSS_OBJECTS,
    LOSS_FAULTS,
    LOSS_NATIVE_FRAMES,
    LOSS_TRACE_IDS,
    LOSS_LABELS,
    LOSS_SCHEDULER_HOOK,
    LOSS_POLLED_STACKS,
    LOSS_CAUSES
};

#define KERNEL_NAMES_HIDDEN \
    "/proc/kallsyms hides its addresses, so kernel frames have no names; that takes CAP_SYSLOG, and " \
    "kernel.kptr_restrict below 2"

struct loss_cause {
    const char *key;
    const char *noun; /* what is counted, in the singular */
    const char *explanation;
};

const struct loss_cause *loss_cause(enum loss loss);

enum death_cause {
    DEATH_SEGV,
    DEATH_BUS,
    DEATH_ABORT,
    DEATH_KILL,
    DEATH_OUT_OF_MEMORY,
    DEATH_CAUSES
};

const char *death_cause_name(enum death_cause cause);

struct refusal {
    char *reason;
    GHashTable *pids; /* the latest, so that none is counted twice */
    uint32_t first_pid;
    uint32_t processes;
};

/* A process's memory when it was first and last seen, and what the heap recorder has of it. */
struct growth {
    struct image_id image;
    uint64_t first_rss_bytes;
    uint64_t last_rss_bytes;
    uint64_t first_slots; /* that hold objects */
    uint64_t last_slots;
    uint64_t tracked_objects;
    uint64_t tracked_bytes;
    double objects_variance; /* of those two */
    double bytes_variance;
    uint64_t uncollected_bytes; /* allocated since the last GC, dead or alive, and not in tracked_bytes */
    bool has_garbage;           /* it has not collected lately, so what it has allocated since is tracked too */
};

/* What the processes of one period have gained since the recording began. */
struct resident_growth {
    int64_t counted_bytes; /* by the kernel's count of anonymous pages, which a copy does not change */
    uint64_t new_bytes;    /* these two are under stacks */
    uint64_t copied_bytes;
    uint64_t stackless_bytes;
};

/* Totals since the start. A period's are the difference. */
struct counts {
    uint64_t samples;
    uint64_t ticks; /* that those, and the lost ones, stand for */
    uint64_t truncated;
    uint64_t half_pushed; /* samples whose top frame was left out */
    uint64_t waits;       /* whose stacks were taken */
    uint64_t drawn_waits; /* those of them that stand for others too */
    uint64_t polls;
    uint64_t fiber_ns; /* the weights of the samples of parked ones, and the sum of their squares */
    uint64_t fiber_square_ms;
    uint64_t sampled_pauses; /* CPU samples that stand for GC pauses on the timeline */
    uint64_t native_stacks;  /* that were to have native frames */
    uint64_t allocation_samples;
    uint64_t allocations; /* that those, and the skipped ones, stand for */
    uint64_t skipped_allocations;
    uint64_t thinnings;
    uint64_t fault_samples;
    uint64_t live_samples; /* these two add up the heaps of all periods */
    uint64_t live_objects;
    uint64_t losses[LOSS_CAUSES];
    uint64_t deaths[DEATH_CAUSES];
    uint64_t bpf_ns;
    uint64_t own_cpu_ns;
};

struct stats {
    uint64_t duration_ns;
    uint32_t rate_hz;
    uint32_t processes;
    struct counts counts;
    struct counts before_period;
    uint64_t lost_ticks_entered; /* of LOSS_BUFFER_FULL, those that are in a profile as Lost Samples */
    uint64_t peak_rss_bytes;
    bool kernel_names_hidden;

    struct resident_growth growth; /* of the last period that has closed */
    struct resident_growth open_growth;

    /* What the governor did, to any process at any time. */
    double overhead_target;
    uint32_t governed_processes;
    uint32_t longest_stride;
    bool polled;
    bool gc_probes_rested;
    bool skipped_minor_gcs;    /* see profilers/alloc/gc_storm.h */
    double lowest_duty;        /* the share of the time for which the allocator was probed */
    double lowest_buffer_duty; /* likewise for the largest requests to malloc; 0 if one could not be probed */

    struct digest *digest;       /* of the periods that have closed */
    json_t *rubies;              /* a list, as in the JSON: version, path, layout, processes */
    GPtrArray *refusals;         /* of struct refusal */
    GPtrArray *unprobed;         /* likewise, for processes whose allocations cannot be sampled */
    GPtrArray *lost_features;    /* a sentence for each that a Ruby lacks */
    uint64_t forgotten_refusals; /* the processes that those two lists held in earlier periods */
    json_t *deaths;              /* a list of the first reports; whoever has dealt with them may empty it */
    GArray *growths;             /* of struct growth, with the most tracked bytes first */
};

void stats_init(struct stats *stats, uint32_t rate_hz, double overhead_target);
void stats_clear(struct stats *stats);

void stats_note_ruby(struct stats *stats, const char *release, const char *path, const char *layout_source);
void stats_note_lost_feature(struct stats *stats, const char *release, const char *feature, const char *reason);
void refusals_add(GPtrArray *refusals, uint32_t pid, const char *reason);           /* to `refusals` or `unprobed` */
void stats_note_death(struct stats *stats, enum death_cause cause, json_t *report); /* takes it */
void stats_note_growth(struct stats *stats, const struct growth *growth);           /* replaces its image's last */

uint64_t refusals_total(const GPtrArray *refusals);     /* of processes */
uint64_t stats_refused(const struct stats *stats);      /* processes that are not profiled, or not for allocations */
uint64_t stats_lost_samples(const struct stats *stats); /* those without a whole stack */
double stats_effective_rate(const struct stats *stats, const struct counts *before);

/* Adds a period's comments to its profile. Without `keep_details`, it forgets all that grows with the processes. */
void stats_close_period(struct stats *stats, struct profile *profile, bool keep_details);
char *stats_to_json(const struct stats *stats);
