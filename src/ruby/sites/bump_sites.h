/* The sites of Ruby 4.1's allocator within one function. Each of these appends to `sites`, of struct site. */
#pragma once

#include "binary/code/listing.h"
#include "shared/layout.h"
#include "shared/sites.h"

/* Returns whether the function takes a page. */
bool bump_sites_of_refills(const struct listing *function, const struct ruby_layout *layout, GArray *sites);

/* `refills` has the addresses of the functions that take pages. */
void bump_sites_of_allocations(const struct listing *function, const GArray *refills, GArray *sites);
