/* The agent's log, on stderr, from any thread. A message is one line in which nothing can act on a terminal. Under
 * journald it starts with its priority, and elsewhere with the time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <syslog.h>

void log_write(int priority, const char *format, ...) G_GNUC_PRINTF(2, 3); /* one of these three */
#define log_error(...) log_write(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)

/* Rate-limits a repeated message: true at first, and then every ten minutes. `next_ns` starts as 0. */
bool log_is_due(uint64_t *next_ns);
