#include "proc/launch/command.h"

#include "proc/launch/sudo.h"
#include "util/os/files.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    STATUS_SIGNALLED = 128
};

struct command {
    pid_t pid;
    int channel; /* one byte out says "go"; a struct failure, or the end that exec causes, comes back */
    char *program;
    bool ended;
    int status;
};

struct failure {
    int cause;
    int changing_user;
    int found; /* on the PATH that the command has, and with its rights */
};

pid_t fork_with_channel(int *channel)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    g_auto(descriptor) far_end = ends[pid != 0];
    g_auto(descriptor) unused_end = pid < 0 ? ends[0] : -1;
    *channel = pid < 0 ? -1 : ends[pid == 0];
    return pid;
}

G_GNUC_NORETURN static void run_child(int channel, char *const *arguments, const struct credentials *credentials,
                                      bool spare_stdout)
{
    char go;
    if (read(channel, &go, 1) != 1)
        _exit(STATUS_CANNOT_RUN);

    struct failure failure = {.changing_user = credentials && !sudo_become(credentials)};
    if (!failure.changing_user && (!spare_stdout || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0))
        execvp(arguments[0], arguments);
    failure.cause = errno;
    g_autofree char *file = g_find_program_in_path(arguments[0]);
    failure.found = file != NULL;
    file_write_all(channel, &failure, sizeof(failure));
    _exit(STATUS_CANNOT_RUN);
}

struct command *command_prepare(char *const *arguments, const struct credentials *credentials, bool spare_stdout,
                                GError **error)
{
    int channel;
    pid_t pid = fork_with_channel(&channel);
    if (pid == 0)
        run_child(channel, arguments, credentials, spare_stdout);
    if (pid < 0) {
        fail_errno(error, "cannot start %s", arguments[0]);
        return NULL;
    }

    /* If our own parent left SIGCHLD ignored, the kernel would discard the command's status. */
    (void)signal(SIGCHLD, SIG_DFL);
    struct command *command = g_new(struct command, 1);
    *command = (struct command){pid, channel, .program = g_strdup(arguments[0])};
    return command;
}

static void reap(struct command *command, int options)
{
    int status;
    if (command->ended || waitpid(command->pid, &status, options) != command->pid)
        return;
    command->ended = true;
    command->status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_free(struct command *command)
{
    if (!command)
        return;
    if (command->channel >= 0) {
        close(command->channel);
        reap(command, 0);
    }
    g_free(command->program);
    g_free(command);
}

pid_t command_pid(const struct command *command)
{
    return command->pid;
}

/* A folder on the PATH that the user may not search makes execvp say EACCES of a program that is nowhere. */
static bool is_missing(const struct command *command, struct failure failure)
{
    bool searched = !strchr(command->program, '/');
    return failure.cause == ENOENT || failure.cause == ENOTDIR ||
           (failure.cause == EACCES && searched && !failure.found && geteuid() == 0);
}

bool command_start(struct command *command, GError **error)
{
    g_auto(descriptor) channel = command->channel;
    command->channel = -1;
    struct failure failure;
    if (send(channel, "", 1, MSG_NOSIGNAL) != 1 ||
        recv(channel, &failure, sizeof(failure), MSG_WAITALL) != sizeof(failure))
        return true;

    reap(command, 0);
    if (!failure.changing_user && is_missing(command, failure)) {
        command->status = STATUS_NOT_FOUND;
        if (failure.found)
            return fail(error, "cannot run %s: its interpreter does not exist; check its #! line", command->program);
        return fail(error, "%s: command not found; give its path, or name a PATH: sudo env \"PATH=$PATH\" rbprof-bpf …",
                    command->program);
    }
    errno = failure.cause;
    return failure.changing_user ? fail_errno(error, "cannot change user to run %s", command->program)
                                 : fail_errno(error, "cannot run %s", command->program);
}

bool command_has_ended(struct command *command)
{
    reap(command, WNOHANG);
    return command->ended;
}

int command_status(const struct command *command)
{
    return command->status;
}
