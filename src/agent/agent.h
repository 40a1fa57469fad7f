/* The running agent: it cuts the sampling into periods, hands each to the exporter, and answers signals. */
#pragma once

#include "agent/config/settings.h"

/* Takes the settings, and runs until it is told to stop. It fails only in starting. */
bool agent_run(struct agent_settings *settings, GError **error);
