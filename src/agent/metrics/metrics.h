/* The agent's account of itself, in Prometheus's text format. */
#pragma once

#include "sample/stats.h"

/* Totals since the start. */
struct agent_counts {
    uint64_t samples;
    uint64_t losses[LOSS_CAUSES];
    uint64_t deaths[DEATH_CAUSES];
    uint64_t bpf_ns;
    uint64_t periods;
    uint64_t early_periods;
    uint64_t profiles;
    uint64_t refusals;
    uint64_t reloads;
    uint64_t failed_reloads;
};

struct metrics {
    struct agent_counts counts;
    int64_t start_ns; /* since the epoch */
    uint32_t processes;
    bool memory_capped;
    double overhead_target;
    uint64_t spool_bytes;
    const GArray *deliveries; /* of struct delivery_counts; may be NULL */
};

void agent_counts_add(struct agent_counts *counts, const struct counts *recorded);

char *metrics_text(const struct metrics *metrics);
