#include "agent/memory_cap.h"

#include "util/clock.h"

#include <glib.h>

#define SETTLING_NS (3 * SECOND_NS) /* for the last cut to be written, and its memory given back */
#define HIGH_WATER 0.8              /* RSS / limit; below 1, since writing a profile takes memory too */
#define LOW_WATER 0.6

enum {
    STEPS = 4 /* a quarter of the processes go, or come back, at a time */
};

bool memory_cap_update(struct memory_cap *cap, uint64_t rss_bytes, uint64_t limit_bytes, uint32_t processes,
                       uint64_t now_ns)
{
    double used = (double)rss_bytes / (double)limit_bytes;
    uint64_t since_ns = cap->acted_ns ? now_ns - cap->acted_ns : NEVER_NS;
    if (since_ns < SETTLING_NS)
        return false;
    uint32_t step = MAX(processes / STEPS, 1);
    if (used >= HIGH_WATER) {
        if (since_ns < 2 * SETTLING_NS) /* the last cut was not enough */
            cap->capacity = MAX(processes - MIN(step, processes), 1);
        cap->acted_ns = now_ns;
        return true;
    }
    if (used < LOW_WATER && cap->capacity != UINT32_MAX)
        cap->capacity = processes < cap->capacity ? UINT32_MAX : cap->capacity + step;
    return false;
}
