/* What the profilers of one process have cost, and the limits that record/governor.h sets them in return. */
#pragma once

#include "shared/control.h"

#include <stdbool.h>

#define POLL_WAKE_NS 15000 /* of the profiler for a poll, which it cannot time itself */

/* A sample that takes longer has mostly named many new frames, or met a stall of its virtual CPU. */
#define LONG_SAMPLE_NS 200000

/* Over one window. Each cost includes the profiler's own CPU time for it. */
struct costs {
    uint64_t elapsed_ns;
    uint64_t busy_ns; /* the process's own CPU time */
    uint64_t cpu_ns;
    uint64_t cpu_samples;
    uint64_t spike_ns; /* the part of cpu_ns by which single samples took longer than LONG_SAMPLE_NS */
    uint64_t wait_ns;
    uint64_t waits;       /* whose stacks were taken */
    uint64_t extra_waits; /* those of them that were beyond the budget */
    uint64_t hook_ns;
    uint64_t switches; /* hooked or not */
    uint64_t gc_ns;
    uint64_t poll_ns;
    uint64_t polls;
    uint64_t backfill_ns;   /* the part of poll_ns that went on reading long waits that the hook had skipped */
    uint64_t look_ns;       /* at requests, from user space */
    uint64_t allocation_ns; /* not in the total, and without the profiler's own time */
    uint64_t buffer_ns;     /* the part of it that went on large buffers */
    uint64_t fault_ns;      /* like allocation_ns */
    uint64_t unshared_ns; /* in no share: its part of the rest of the profiler's time, and what programs cannot time */
    uint64_t untimed_wait_ns; /* the part of that which comes of the stacks of waits */
};

/* What following allocations may cost. */
struct allowance {
    double share;  /* of one core, for a process that always runs; overdrafts are measured in it; 0 is no limit */
    double earned; /* the part of it that this process gets now */
    double most;   /* of one core, to which it may go for the samples that it needs; no overdraft outlasts this */
};

struct limits {
    double target; /* a share of one core; 0 is off */
    struct pace pace;
    uint64_t poll_interval_ns;
    uint32_t poll_reads;   /* threads that a poll reads */
    uint64_t hook_rest_ns; /* the calm that must yet pass before the scheduler hook is taken back */
    bool lacks_clocks;     /* the kernel has no room for its threads' clocks, so it is polled whatever the target */
    bool gc_probes;
    struct allowance allocations;
    double most_for_buffers; /* beside allocations.most */
};
