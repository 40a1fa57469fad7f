#include "profile/labels.h"

#include <glib.h>

static const char *const SHORT_NAMES[][2] = {
    {"thread", LABEL_THREAD_NAME},     {"class", LABEL_CLASS},       {"process", LABEL_PROCESS_NAME},
    {"container", LABEL_CONTAINER_ID}, {"endpoint", LABEL_ENDPOINT},
};

const char *label_in_full(const char *name)
{
    for (size_t index = 0; index < G_N_ELEMENTS(SHORT_NAMES); index++)
        if (g_ascii_strcasecmp(name, SHORT_NAMES[index][0]) == 0)
            return SHORT_NAMES[index][1];
    return name;
}

bool state_is_runnable(const char *state)
{
    return g_str_equal(state, STATE_TEXT_HAD_CPU) || g_str_equal(state, STATE_TEXT_WAITING_FOR_GVL) ||
           g_str_equal(state, STATE_TEXT_WAITING_FOR_CPU);
}
