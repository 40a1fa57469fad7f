/* The rounds of `compare`: one recorder, a launcher for each side, and a profile of each side for each round. */
#pragma once

#include "cli/session/session.h"
#include "diff/comparison.h"
#include "proc/launch/launcher.h"

/* It starts as zeros, but for the session's options, whose operands are the command. */
struct rounds {
    struct session session;
    struct launcher *launchers[SIDES];
    GHashTable *owners; /* the pid of each Ruby → its struct launcher */
    struct process_observer observer;
    uint32_t count;
};

enum round_end {
    ROUND_COMPLETE,
    ROUND_COMMAND_FAILED,
    ROUND_OUT_OF_TIME, /* the command is left to run */
    ROUND_TROUBLE,     /* the error is set */
};

/* One run of each side. */
struct round {
    enum round_end end;
    enum side failed; /* with ROUND_COMMAND_FAILED */
    struct launch_result results[SIDES];
    struct profile *profiles[SIDES]; /* with ROUND_COMPLETE */
    uint64_t duration_ns;
};

bool rounds_start(struct rounds *rounds, char *const folders[SIDES], const struct credentials *user, GError **error);
void rounds_clear(struct rounds *rounds);

/* The side that starts first changes with each round. */
struct round rounds_next(struct rounds *rounds, enum schedule schedule, uint64_t give_up_ns, GError **error);
void round_clear(struct round *round);

typedef struct round Round;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, round_clear)
