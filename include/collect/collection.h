/* What the collectors of one recording share, and the step that they all take: from keys to a row of the ledger. */
#pragma once

#include "collect/account.h"
#include "collect/budget.h"
#include "collect/origins.h"
#include "collect/stats.h"
#include "collect/tracker.h"
#include "native/native.h"
#include "util/clock.h"

#define VISIT_INTERVAL_NS (250 * MILLISECOND_NS) /* the longest that records wait in the ring */

/* For a caller that chooses among the processes, and keeps its own records of them. */
struct recorder_observer {
    void *context;
    struct tracker_filter filter;
    void (*began)(void *context, struct tracked *process, uint64_t time_ns); /* it may set the alias */
    void (*ended)(void *context, const struct tracked *process, uint64_t time_ns);
};

struct recorder;

struct recorder_options {
    uint32_t rate_hz;
    bool cpu;
    bool wall;
    bool timeline;
    bool allocations;
    bool exact;
    bool heap_sizes;
    bool native;
    bool command_lines;     /* `process name` is the whole title */
    uint32_t heap_every;    /* one sampled object in this many is tracked; 0 without the live heap */
    double overhead_target; /* a share of one core for each process; 0 is off */
    double host_overhead;   /* in cores, for all of them and the profiler together; 0 is off */
    uint64_t gvl_threshold_ns;
    uint32_t tracers; /* enum tracers */
    struct backtrace_options frames;
    bool endless; /* the stats keep nothing but counts beyond a period, and Rubies that are out of use are forgotten */
    const struct recorder_observer *observer; /* borrowed; may be NULL */
    const struct recorder *predecessor;       /* that a reload replaces, or NULL; read only by recorder_new */
};

struct collection {
    struct recorder_options options;
    struct account_options account_options;
    uint64_t tick_ns;
    struct budget budget;
    struct probes *probes;
    struct names *names;
    uint32_t names_generation;
    struct native *native; /* NULL without --native */
    struct ledger *ledger;
    struct origins *origins;
    struct heap_moment *heap_moment;
    struct parked_probes *parked_probes;
    GRand *random;
    struct stats stats;
    uint64_t losses_entered;    /* under Lost Samples */
    uint32_t probed_processes;  /* that have GC probes */
    struct backtrace backtrace; /* of the latest row */
};

/* A thread's stack at one moment, from the kernel or from a snapshot. */
struct observation {
    uint32_t pid;
    uint32_t tid;
    uint64_t thread_key;
    const uint64_t *keys;
    uint32_t key_count;
    const struct wait_facts *wait; /* NULL if it is running */
    const struct gc_facts *gc;     /* NULL unless it is collecting */
    bool wants_native;
    const struct native_capture *capture; /* NULL if it could not be taken */
    uint64_t captured_ns;
    const char *kernel_stack; /* as in struct native_sample */
    const struct trace_facts *trace;
};

struct observed {
    row_id row;
    enum thread_state state;
    uint64_t thread; /* its address; 0 if it is not Ruby's */
    bool shared;     /* it is an M:N thread */
    char *thread_name;
};

/* `process` may be NULL. Clear the result. */
struct observed collection_observe(struct collection *collection, struct tracked *process,
                                   const struct observation *observation);
struct observed collection_observe_sample(struct collection *collection, struct tracked *process,
                                          const struct sample_record *sample);
void observed_clear(struct observed *observed);

typedef struct observed Observed;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Observed, observed_clear)

/* A row with no stack. `tid` is 0 if it is no one thread's. */
row_id collection_placeholder(struct collection *collection, const struct tracked *process, uint32_t tid,
                              enum placeholder which);

/* Credits `ticks` of the CPU clock, and gives the row that got them. */
row_id collection_credit_cpu(struct collection *collection, row_id row, uint64_t ticks, uint64_t end_ns);
