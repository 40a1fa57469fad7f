/* The sites in one function of the allocator: those at which a register points to a free slot. */
#pragma once

#include "binary/code/listing.h"
#include "shared/layout.h"
#include "shared/sites.h"

enum refills {
    REFILLS_NONE,
    REFILLS_HERE,
    REFILLS_AND_RETURNS, /* the first slot, so its sites are left to slot_sites_after_calls() on each caller */
};

/* These append to `sites`, perhaps the same site more than once. */
enum refills slot_sites_of_refills(const struct listing *function, const struct ruby_layout *layout, GArray *sites);
void slot_sites_after_calls(const struct listing *function, const struct ruby_layout *layout, uint64_t callee,
                            GArray *sites);

/* Returns whether it allocates. */
bool slot_sites_of_allocations(const struct listing *function, const struct ruby_layout *layout, GArray *sites);
