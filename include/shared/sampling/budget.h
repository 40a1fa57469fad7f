/* A token bucket of CPU time, by which every cost that comes in bursts is held to its share. It is earned at
 * `share_ppm` millionths of one core, and can be saved up to a cap. It reads no clock. */
#pragma once

#include <stdint.h>

struct budget {
    int64_t balance_ns;  /* spending subtracts from it, and may overdraw it */
    uint64_t updated_ns; /* up to when it has earned */
};

/* What a share earns in `elapsed_ns`. */
static inline int64_t budget_earnings_ns(uint64_t share_ppm, uint64_t elapsed_ns)
{
    return (int64_t)(elapsed_ns / 1000 * share_ppm / 1000);
}

/* The cap is what the share earns in `savings_ns`. A budget that starts as zeros is full after that long. */
static inline void budget_earn(struct budget *budget, uint64_t share_ppm, uint64_t savings_ns, uint64_t now_ns)
{
    if (now_ns <= budget->updated_ns)
        return;
    int64_t cap_ns = budget_earnings_ns(share_ppm, savings_ns);
    int64_t balance_ns = budget->balance_ns + budget_earnings_ns(share_ppm, now_ns - budget->updated_ns);
    budget->balance_ns = balance_ns < cap_ns ? balance_ns : cap_ns;
    budget->updated_ns = now_ns;
}

/* As budget_earn without savings, but a debt beyond `knee_ns` is paid off at `most_ppm`. So what is spent at that debt
 * may exceed the share. */
static inline void budget_earn_more_in_debt(struct budget *budget, uint64_t share_ppm, uint64_t most_ppm,
                                            uint64_t knee_ns, uint64_t now_ns)
{
    if (now_ns <= budget->updated_ns)
        return;
    int64_t most_ns = budget->balance_ns + budget_earnings_ns(most_ppm, now_ns - budget->updated_ns);
    most_ns = most_ns < -(int64_t)knee_ns ? most_ns : -(int64_t)knee_ns;
    budget_earn(budget, share_ppm, 0, now_ns);
    budget->balance_ns = budget->balance_ns > most_ns ? budget->balance_ns : most_ns;
}

/* How long until it is no longer overdrawn. `share_ppm` is not 0. */
static inline uint64_t budget_wait_ns(const struct budget *budget, uint64_t share_ppm)
{
    return budget->balance_ns < 0 ? (uint64_t)-budget->balance_ns * 1000 / share_ppm * 1000 : 0;
}
