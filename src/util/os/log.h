/* The agent's log, on stderr, from any thread. A message is one line in which nothing can act on a terminal. Under
 * journald it starts with its priority, and elsewhere with the time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

void log_error(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* For a trouble that goes on: true at first, and then every ten minutes. `next_ns` starts as 0. */
bool log_is_due(uint64_t *next_ns);
