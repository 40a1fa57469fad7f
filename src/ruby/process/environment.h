/* A Ruby process's environment as it is now. A long title wipes /proc/PID/environ, and ENV[]= never shows there. */
#pragma once

#include "ruby/process/process.h"

/* The values, as UTF-8, of those of `names` that are set, by name; NULL if the process has gone. No other is kept.
 * `stamp` starts as 0, and is kept between calls: while the environment has not changed, the result is NULL too. */
GHashTable *ruby_process_variables(const struct ruby_process *process, const char *const *names, uint64_t *stamp);
