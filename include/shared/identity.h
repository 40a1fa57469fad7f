/* What the agent's rules go by: a process's user, title and cgroup, as the kernel saw them. */
#pragma once

#include "shared/records.h"

#define NO_USER ((uint32_t)-1)

enum {
    IDENTITY_TEXT_BYTES = 1024, /* the kernel's TRACE_CGROUP_PATH_LEN */
    NO_HIERARCHY = -1,
    A_VARIABLE = -2, /* in place of a hierarchy: `text` is a NAME=VALUE of its environment */
};

struct identity_record {
    struct record_header header;
    uint32_t user;     /* the effective one, or NO_USER */
    int32_t hierarchy; /* if it was moved to the cgroup in `text`, as /proc/PID/cgroup numbers it; or NO_HIERARCHY */
    uint32_t length;   /* of `text`, which otherwise is the start of its argument area; 0 if there is none */
    char text[IDENTITY_TEXT_BYTES];
};
