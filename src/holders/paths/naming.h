/* Turns paths into stacks, and tallies into samples. Only the names of variables, classes and methods are read. */
#pragma once

#include "holders/paths/claims.h"
#include "holders/scan/scanner.h"
#include "profile/profile.h"

/* The profile has two types: objects, then bytes. Each sample also gets the `shared` labels, of which there are at most
 * MAX_SHARED_LABELS. `process` may be NULL. */
enum {
    MAX_SHARED_LABELS = 4
};

void naming_add_samples(const struct claims *claims, struct scanner *scanner, struct ruby_process *process,
                        const struct label *shared, size_t shared_count, struct profile *profile);
