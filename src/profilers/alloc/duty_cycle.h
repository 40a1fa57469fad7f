/* When the probe on one process's refills is attached. A trap costs the same whether or not it takes a sample, so in a
 * process that allocates fast the probe is attached for only one window of each cycle, at a random place in it. The
 * window's part of the cycle, the duty, holds the traps to their budget. It reads no clock. */
#pragma once

#include "profilers/overhead.h"

#include <glib.h>

#define TRAPS_PART 0.45 /* of an allowance; the samples have the rest */

/* Decaying sums over the cycles that had less than the full duty. */
struct recent_windows {
    double allocations;
    double estimate; /* of those, from the windows' refills and the duty */
    double length_ns;
    double cost_ns;
};

struct duty {
    struct allocation_pace pace;
    struct budget budget;  /* at the allowance's `earned` */
    struct budget reserve; /* at its `most` */
    uint64_t born_ns;
    uint64_t cycle_end_ns;
    uint64_t cycle_ns; /* on average */
    double load;       /* the share of one core that the traps would take at full duty */
    double page;       /* the allocations for each refill, when there last were any */
    bool needs_whole;  /* it wants the probe attached throughout, as for rare events */
    struct recent_windows recent;
};

/* What happened in the cycle that has ended. */
struct cycle {
    uint64_t cost_ns;     /* of the traps at refills */
    uint64_t late_ns;     /* the part of it outside the window, which a smaller duty would not lessen */
    uint64_t refills;     /* those in the window, */
    uint64_t refilled;    /* and the allocations from their pages; for probes in malloc, those in the window */
    uint64_t allocations; /* in and out of the window */
    uint64_t attach_ns;   /* as in struct probe_costs */
    bool delayed;         /* an attachment had to wait for earlier removals, so cycles must be longer */
};

void duty_init(struct duty *duty, bool just_started, bool can_trace, uint64_t now_ns);

/* Sets the pace and the end of the next cycle. */
void duty_plan(struct duty *duty, const struct allowance *allowance, const struct cycle *cycle, GRand *random,
               uint64_t now_ns);

void duty_note_flood(struct duty *duty, uint64_t now_ns); /* ends a cycle that has the full duty */

bool duty_wants_probe(const struct duty *duty, uint64_t now_ns);
uint64_t duty_next_change(const struct duty *duty, uint64_t now_ns);
