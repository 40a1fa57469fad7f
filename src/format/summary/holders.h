/* The table of the `heap` command: the largest holders, the largest classes, and the heap beside the RSS. */
#pragma once

#include "profile/analysis/holders.h"

enum {
    DEFAULT_HOLDERS = 10
};

/* "Registry::WATCHERS holds 80 MB in 400,000 Watcher" */
char *holder_phrase(const struct holder *holder);

/* These are for a profile of which profile_has_holders is true. The first adds only those phrases, of all processes
 * together, and the second everything, for each process in turn. */
void holders_add_lines(GString *table, const struct profile *profile, guint rows);
void holders_add_table(GString *table, const struct profile *profile, guint rows);
