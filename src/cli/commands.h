/* The commands. Each gives false on failure, with an error for main to print, or after --help, without one. */
#pragma once

#include "util/errors.h"

enum {
    STATUS_TROUBLE = 2
};

struct invocation {
    int argc;
    char **argv;        /* from the command's name on */
    int status;         /* to exit with on success; at first 0 */
    int failure_status; /* at first STATUS_TROUBLE */
};

bool record_main(struct invocation *invocation, GError **error);
bool top_main(struct invocation *invocation, GError **error);
bool report_main(struct invocation *invocation, GError **error);
bool diff_main(struct invocation *invocation, GError **error);
bool compare_main(struct invocation *invocation, GError **error);
bool agent_main(struct invocation *invocation, GError **error);
bool ps_main(struct invocation *invocation, GError **error);
bool snapshot_main(struct invocation *invocation, GError **error);
bool heap_main(struct invocation *invocation, GError **error);
bool doctor_main(struct invocation *invocation, GError **error);
bool layout_main(struct invocation *invocation, GError **error);
