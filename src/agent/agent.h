/* The running agent: it cuts the sampling into periods, hands each to the exporter, and answers signals. */
#pragma once

#include "agent/config/settings.h"

/* Gives new settings, on SIGHUP. */
struct settings_source {
    void *context;
    struct agent_settings *(*load)(void *context, GError **error);
};

/* Takes the settings, and runs until it is told to stop. It fails only in starting. */
bool agent_run(struct agent_settings *settings, struct settings_source source, GError **error);
