/* When to try a destination again. It reads no clock, and `chance` is a random number from 0 to 1. */
#pragma once

#include <stdint.h>

/* All zeros is one that has not failed. */
struct backoff {
    uint32_t failures; /* in a row */
    uint64_t until_ns;
};

void backoff_fail(struct backoff *backoff, uint64_t now_ns, uint64_t retry_after_ns, double chance);
