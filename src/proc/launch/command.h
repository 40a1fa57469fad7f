/* A command to be profiled. Its process exists, and waits, before the probes are set up, so that nothing of it is
 * missed, it inherits nothing of the profiler's, and it never runs if the profiler cannot. */
#pragma once

#include "proc/credentials.h"

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

struct command;

/* `credentials` may be NULL. With `spare_stdout`, what the command prints goes to stderr. */
struct command *command_prepare(char *const *arguments, const struct credentials *credentials, bool spare_stdout,
                                GError **error);

/* One that was never started ends unrun. One that is running is left to run. */
void command_free(struct command *command);

typedef struct command Command;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Command, command_free)

pid_t command_pid(const struct command *command);

/* Fails if it cannot be executed; command_status then says whether it was found. */
bool command_start(struct command *command, GError **error);

bool command_has_ended(struct command *command);   /* does not wait */
int command_status(const struct command *command); /* as a shell gives it, once it has ended */

/* As fork(2), and gives each process one end of a socket that keeps message boundaries and closes on exec. */
pid_t fork_with_channel(int *channel);
