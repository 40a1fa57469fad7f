/* The agent's config file. Its keys are the flags' names, so each value goes through the flag's own parser. */
#pragma once

#include "agent/config/settings.h"

/* The flags write to `settings`. An error names the file and line. */
bool config_apply(const char *path, struct agent_settings *settings, const GArray *flags, GError **error);
