/* When to read what a young process declares. It may say who it is and end before the period does, but each read costs
 * some 100 µs, and so does each waking. So a look first takes only its CPU time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It starts as zeros, with a look due. */
struct look_plan {
    uint64_t from_ns; /* the next look is taken at any waking from then, */
    uint64_t by_ns;   /* or else at one of its own */
    uint64_t seen_cpu_ns;
    uint64_t read_cpu_ns;
    uint64_t read_age_ns;
};

struct look {
    uint64_t now_ns;
    uint64_t age_ns;
    uint64_t cpu_ns; /* the process's */
    bool awaits_id;  /* it was forked from one with a tracer, which takes little CPU to publish the child's id */
};

/* Plans the next, and gives whether to read at this one. */
bool look_plan_take(struct look_plan *plan, const struct look *look);
