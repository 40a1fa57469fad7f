/* Keeps the agent under its memory limit. Near it, periods are cut short, since a profile in the making is what grows.
 * If that is not enough, fewer processes are profiled, until there is room again. It reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memory_cap {
    uint32_t capacity; /* the most processes to profile; at first UINT32_MAX, for any number */
    uint64_t acted_ns;
};

/* Gives whether to end the period now. */
bool memory_cap_update(struct memory_cap *cap, uint64_t rss_bytes, uint64_t limit_bytes, uint32_t processes,
                       uint64_t now_ns);
