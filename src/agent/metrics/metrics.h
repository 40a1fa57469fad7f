/* The agent's own metrics, in Prometheus's text format. */
#pragma once

#include "export/delivery/spool.h"
#include "sample/stats.h"

struct metrics {
    /* Totals since the start. */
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

    int64_t start_ns; /* since the epoch */
    uint32_t processes;
    bool memory_capped;
    double overhead_target;
    struct spool *spool; /* NULL in a dry run */
};

void metrics_add_recorded(struct metrics *metrics, const struct stats *stats);

char *metrics_text(const struct metrics *metrics);
