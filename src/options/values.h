/* The values of options. `option` is the option's long name, for the error. */
#pragma once

#include "util/errors.h"

#include <stdint.h>

bool parse_count(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *count, GError **error);

/* One of two words, in any case. */
bool parse_choice(const char *option, const char *text, const char *first, const char *second, bool *is_second,
                  GError **error);

/* "30", "500ms", "1.5s", "2m", "1h" or "7d"; above zero, and at most a year. */
bool parse_duration(const char *option, const char *text, uint64_t *nanoseconds, GError **error);

bool parse_period(const char *option, const char *text, uint64_t *nanoseconds, GError **error); /* at least 100ms */

/* "512K", "100MB" or "1.5GiB", in powers of 1024, or plain bytes; from `least` to a petabyte. */
bool parse_size(const char *option, const char *text, uint64_t least, uint64_t *bytes, GError **error);

/* A date and a time of day as ISO 8601 has them, in the local zone unless it names one; the seconds may be left out. */
bool parse_time(const char *text, int64_t *epoch_ns);

/* "2" or "2%", above zero and at most `most`; as a fraction. */
bool parse_percentage(const char *option, const char *text, double most, double *fraction, GError **error);
bool parse_percentage_from_zero(const char *option, const char *text, double most, double *fraction, GError **error);
