/* When the probe on one process's refills is to be in. A trap costs the same whether or not it takes a sample, so in a
 * process that allocates fast the probe is in for only a window of each cycle, at a random place in it. The more the
 * traps have cost beyond their share, the shorter the next window. It reads no clock. */
#pragma once

#include "profilers/overhead.h"

#include <glib.h>

/* Sums over the recent cycles in which the probe was out for a while. */
struct recent_windows {
    double allocations;
    double estimate; /* of those, from the windows and their length */
    double length_ns;
    double cost_ns;
};

struct duty {
    struct allocation_pace pace;
    bool quick_removal; /* the kernel takes many probes out at once, as bursts and short cycles need */
    bool can_be_young;  /* it started during the recording, and bursts have not needed its overdraft */
    uint64_t born_ns;
    uint64_t cycle_start_ns;
    uint64_t cycle_end_ns;
    uint64_t cycle_ns; /* on average */
    double debt_ns;
    double load; /* what the traps would cost at full duty, in shares */
    double page; /* the allocations for each refill, when there last were any */
    struct recent_windows recent;
};

/* What happened in the cycle that has ended. */
struct cycle {
    uint64_t cost_ns; /* of the traps */
    uint64_t traps;
    uint64_t refills;     /* the traps in the window, */
    uint64_t refilled;    /* and the allocations that they answered for */
    uint64_t allocations; /* in and out of the window */
    bool hindered;        /* the kernel was too slow to remove probes for cycles this short */
    bool starving;        /* a fixed pattern has called for a burst */
    uint32_t bursts;
};

void duty_init(struct duty *duty, bool just_started, bool quick_removal, uint64_t now_ns);

void duty_plan(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle, GRand *random,
               uint64_t now_ns);

bool duty_wants_probe(const struct duty *duty, uint64_t now_ns);
uint64_t duty_next_change(const struct duty *duty, uint64_t now_ns);
