/* The CPU time and the memory that one read of a heap may take. Work goes on for a moment past a limit: loops whose
 * length the target decides ask read_budget_holds, and stop once it fails. */
#pragma once

#include "util/errors.h"

struct read_budget {
    uint64_t most_cpu_ns; /* of the calling thread; both are 0 for no limit */
    uint64_t most_bytes;
    uint64_t start_cpu_ns;
    uint64_t clock_due_ns;
    uint64_t bytes;       /* in vectors */
    uint64_t work_left;   /* bytes that may still be looked at; only corrupt memory uses them up */
    const gint *given_up; /* another thread may set it; or NULL */
    bool out_of_time;
    bool out_of_memory;
};

struct read_budget read_budget_start(uint64_t most_cpu_ns, uint64_t most_bytes);
bool read_budget_holds(struct read_budget *budget);
bool read_budget_allows(struct read_budget *budget, uint64_t more_bytes); /* a refusal exceeds it too */
bool read_budget_check(struct read_budget *budget, GError **error);

/* Counts a look at this many of the target's bytes. False once there have been too many. */
static inline bool read_budget_spend(struct read_budget *budget, uint64_t bytes)
{
    budget->work_left -= MIN(bytes, budget->work_left);
    return budget->work_left > 0;
}
