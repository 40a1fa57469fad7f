/* Brings two versions of a service, as they ran in production, to the same traffic at each endpoint. */
#pragma once

#include "profile/profile.h"

/* What an endpoint cost on the base and on the new side, at the traffic of the side that had less. */
struct endpoint_change {
    char *name; /* "" for the samples that have no endpoint */
    double base;
    double new;
    double traffic; /* the new side's to the base's, for the same time of a process; 0 or infinite if one lacks it */
};

struct traffic_side {
    struct profile *profile; /* its periods, merged */
    uint32_t type;
    double process_ns; /* the sum of their durations */
};

/* Scales down each endpoint's values of the type on the side that had more of it. An endpoint that one side lacks
 * becomes 0 on the other, and is listed with its whole cost. Gives struct endpoint_change, from the largest change. */
GArray *traffic_level(const struct traffic_side sides[2]);
