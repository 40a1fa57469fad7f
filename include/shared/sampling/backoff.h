/* The back-off by age. A new process or thread changes quickly and an old one seldom, so whatever must be looked at
 * again waits for a fixed part of its age. The number of looks then grows with the logarithm of that age. */
#pragma once

#include <stdint.h>

enum {
    BACKOFF_AGE_DIVISOR = 8
};

/* When to look next at what began at `since_ns`: after an eighth of its age, and `longest_ns` at most. */
static inline uint64_t backoff_until(uint64_t since_ns, uint64_t now_ns, uint64_t longest_ns)
{
    uint64_t wait_ns = now_ns > since_ns ? (now_ns - since_ns) / BACKOFF_AGE_DIVISOR : 0;
    return now_ns + (wait_ns < longest_ns ? wait_ns : longest_ns);
}
