/* The agent's config file. Its keys are the flags' names, so each value goes through the flag's own table. */
#pragma once

#include "agent/config/settings.h"

/* The tables write to `settings`, and `groups` says which of their flags count. An error names the file and line. */
bool config_apply(const char *path, struct agent_settings *settings, const struct flag_table *tables,
                  size_t table_count, unsigned int groups, GError **error);
