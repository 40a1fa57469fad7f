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

bool label_is_built_in(const char *name)
{
    static const char *const BUILT_IN[] = {LABEL_PID,           LABEL_PROCESS_NAME,
                                           LABEL_CONTAINER_ID,  LABEL_THREAD_ID,
                                           LABEL_THREAD_NAME,   LABEL_STATE,
                                           LABEL_GVL_HOLDER,    LABEL_PEER,
                                           LABEL_POLLED,        LABEL_EVENT,
                                           LABEL_GC_CAUSE,      LABEL_GC_TYPE,
                                           LABEL_GC_REASON,     LABEL_CLASS,
                                           LABEL_VM_TYPE,       LABEL_AGE,
                                           LABEL_END_TIMESTAMP, LABEL_SPAN_ID,
                                           LABEL_ROOT_SPAN_ID,  LABEL_TRACE_ID,
                                           LABEL_ENDPOINT,      LABEL_REQUEST_ID,
                                           LABEL_REQUEST_MS,    LABEL_ACTIVITY,
                                           LABEL_PAGE,          NULL};
    g_autofree char *lower = g_ascii_strdown(label_in_full(name), -1);
    return g_strv_contains(BUILT_IN, lower);
}

bool state_is_runnable(const char *state)
{
    return g_str_equal(state, STATE_TEXT_HAD_CPU) || g_str_equal(state, STATE_TEXT_WAITING_FOR_GVL) ||
           g_str_equal(state, STATE_TEXT_WAITING_FOR_CPU);
}

bool type_is_held_memory(const char *type)
{
    return g_str_has_prefix(type, HEAP_TYPES_PREFIX) || g_str_has_prefix(type, TYPE_RSS_GROWTH);
}
