/* Batches to deliver, and destinations for them. */
#pragma once

#include "agent/config/destinations.h"
#include "export/batch.h"

enum {
    PERIOD_STACKS = 200,
    FIRST_PID = 100,
};

/* A minute of `processes` processes of the service "shop". Period 0 starts 2026. All profiles are alike. */
GPtrArray *example_batch(uint32_t sequence, uint32_t processes);

/* Gives a destination that has only these set. */
struct destination *add_destination(GPtrArray *destinations, enum destination_kind kind, const char *name,
                                    const char *address);
