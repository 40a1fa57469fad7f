/* A process that runs one command in one folder, as often as it is asked. Like a command, it is forked before the
 * probes are set up, so the runs inherit nothing of the profiler's. Every process of a run stays among its descendants.
 *
 * A run reads from /dev/null, and the end of what it prints is kept. */
#pragma once

#include "proc/credentials.h"

#include <stdint.h>

#define ANY_CPU (-1)

struct launcher;

struct launch_result {
    int status;      /* as a shell gives it */
    uint64_t cpu_ns; /* of the command, and of the children that it waited for */
};

/* `credentials` may be NULL. It fails if that user cannot enter the folder. */
struct launcher *launcher_new(const char *folder, char *const *arguments, const struct credentials *credentials,
                              GError **error);
void launcher_free(struct launcher *launcher); /* a run in progress is left to run */

pid_t launcher_pid(const struct launcher *launcher);

/* Starts a run, on one CPU or on ANY_CPU. It fails if the command cannot be executed. */
bool launcher_start(struct launcher *launcher, int cpu, GError **error);

int launcher_descriptor(const struct launcher *launcher); /* readable when the run has ended */

/* Gives whether the run has ended, without waiting. Call it often: it also frees all but the end of the output. */
bool launcher_poll(struct launcher *launcher, struct launch_result *result);

char *launcher_output(const struct launcher *launcher); /* the end of the last run's; the caller frees it */
