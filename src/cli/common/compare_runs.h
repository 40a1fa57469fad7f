/* The runs of `compare`: one recorder, a launcher for each side, and a profile of each side for each round. */
#pragma once

#include "diff/comparison.h"
#include "proc/launch/launcher.h"
#include "record/command_options.h"

struct compare_runs;

enum round_end {
    ROUND_COMPLETE,
    ROUND_COMMAND_FAILED,
    ROUND_OUT_OF_TIME, /* the command is left to run */
    ROUND_INTERRUPTED,
    ROUND_TROUBLE, /* the error is set */
};

/* One run of each side. */
struct round {
    enum round_end end;
    enum side failed; /* with ROUND_COMMAND_FAILED */
    struct launch_result results[SIDES];
    struct profile *profiles[SIDES]; /* with ROUND_COMPLETE */
    uint64_t duration_ns;
};

/* The command is the options' operands. It borrows all but `folders`. */
struct compare_runs *compare_runs_new(const struct options *options, char *const folders[SIDES],
                                      const struct credentials *credentials, GError **error);
void compare_runs_free(struct compare_runs *runs);

typedef struct compare_runs CompareRuns;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CompareRuns, compare_runs_free)

/* The side that starts first changes with each round. */
struct round compare_runs_next(struct compare_runs *runs, enum schedule schedule, uint64_t give_up_ns, GError **error);
void round_clear(struct round *round);

typedef struct round Round;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, round_clear)

const struct stats *compare_runs_stats(const struct compare_runs *runs);
const struct launcher *compare_runs_launcher(const struct compare_runs *runs, enum side side);
