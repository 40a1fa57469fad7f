/* The agent's config file. Its keys are the flags' names, so each value is parsed as the flag's is. */
#pragma once

#include "options/flags.h"

/* Sets the flags, which then borrow their texts from `strings`. An error names the file and line. */
bool config_apply(const char *path, const GArray *flags, GStringChunk *strings, GPtrArray *warnings, GError **error);
