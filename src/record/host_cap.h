/* The cap on what profiling costs a whole host. It lowers the overhead target that every process is given, so those
 * that cost little are left alone, and the dearest are slowed first. It reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct host_cap {
    double target; /* for each process now, as a share of one core; 0 is off */

    double full_target;
    double cap;      /* in cores; 0 is off */
    double dearest;  /* process in this window, as a share of one core */
    double saved_ns; /* by staying under the cap, for bursts such as a period's uploads */
    uint64_t window_start_ns;
    uint64_t spent_ns; /* at its start */
};

void host_cap_init(struct host_cap *host_cap, double target, double cap);
void host_cap_note_process(struct host_cap *host_cap, double share);

bool host_cap_is_due(const struct host_cap *host_cap, uint64_t now_ns);
void host_cap_update(struct host_cap *host_cap, uint64_t spent_ns, uint64_t now_ns); /* spent in all, so far */
