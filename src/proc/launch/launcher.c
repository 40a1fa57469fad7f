#include "proc/launch/launcher.h"

#include "proc/launch/command.h"
#include "proc/launch/sudo.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    KEPT_OUTPUT_BYTES = 4096,
    PROBLEM_BYTES = 512,
};

struct launcher {
    pid_t pid;
    int channel; /* a CPU's number goes out; a struct reply comes back for the start, and one for the end */
    int output;
};

struct reply {
    struct launch_result result;
    char problem[PROBLEM_BYTES]; /* empty if there is none */
};

static void send_reply(int channel, struct launch_result result, const GError *problem)
{
    struct reply reply = {.result = result};
    if (problem)
        g_strlcpy(reply.problem, problem->message, sizeof(reply.problem));
    send(channel, &reply, sizeof(reply), MSG_NOSIGNAL);
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static void run_once(int channel, char *const *arguments, int cpu)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(Command) command = command_prepare(arguments, NULL, false, &problem);
    if (command && cpu != ANY_CPU) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET((size_t)cpu, &one);
        sched_setaffinity(command_pid(command), sizeof(one), &one);
    }
    uint64_t before_ns = children_cpu_ns();
    bool started = command && command_start(command, &problem);
    send_reply(channel, (struct launch_result){0}, problem);
    if (!started)
        return;
    /* Orphans are reaped as they end, since the command may be waiting for one to be gone. */
    siginfo_t ended;
    while (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && !command_has_ended(command))
        waitpid(ended.si_pid, NULL, 0);
    send_reply(channel, (struct launch_result){command_status(command), children_cpu_ns() - before_ns}, NULL);
}

static bool prepare_for_runs(const char *folder, const struct credentials *credentials, int output, GError **error)
{
    if (credentials && !sudo_become(credentials))
        return fail_errno(error, "cannot change user to run the command");
    if (chdir(folder) != 0)
        return fail_errno(error, "cannot enter %s", folder);
    g_autofree char *here = g_get_current_dir();
    g_setenv("PWD", here, TRUE);
    g_auto(descriptor) nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return (dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
            prctl(PR_SET_CHILD_SUBREAPER, 1) == 0) ||
           fail_errno(error, "cannot prepare to run the command in %s", folder);
}

G_GNUC_NORETURN static void serve(int channel, int output, const char *folder, char *const *arguments,
                                  const struct credentials *credentials)
{
    GError *problem = NULL;
    bool ready = prepare_for_runs(folder, credentials, output, &problem);
    send_reply(channel, (struct launch_result){0}, problem);
    for (int cpu; ready && recv(channel, &cpu, sizeof(cpu), 0) == sizeof(cpu);)
        run_once(channel, arguments, cpu);
    _exit(0);
}

static bool await_reply(const struct launcher *launcher, GError **error)
{
    struct reply reply;
    if (recv(launcher->channel, &reply, sizeof(reply), 0) != sizeof(reply))
        return fail(error, "the process that runs the command has ended");
    return !reply.problem[0] || fail(error, "%.*s", PROBLEM_BYTES, reply.problem);
}

struct launcher *launcher_new(const char *folder, char *const *arguments, const struct credentials *credentials,
                              GError **error)
{
    struct launcher *launcher = g_new(struct launcher, 1);
    *launcher = (struct launcher){.pid = -1, .channel = -1, .output = memfd_create("output", MFD_CLOEXEC)};
    if (launcher->output >= 0 && fcntl(launcher->output, F_SETFL, O_APPEND) == 0)
        launcher->pid = fork_with_channel(&launcher->channel);
    if (launcher->pid == 0)
        serve(launcher->channel, launcher->output, folder, arguments, credentials);
    if (launcher->pid < 0)
        fail_errno(error, "cannot start %s", arguments[0]);
    if (launcher->pid > 0 && await_reply(launcher, error))
        return launcher;
    launcher_free(launcher);
    return NULL;
}

void launcher_free(struct launcher *launcher)
{
    if (!launcher)
        return;
    shutdown(launcher->channel, SHUT_RDWR); /* a later launcher has a copy of the descriptor */
    close(launcher->channel);
    close(launcher->output);
    g_free(launcher);
}

pid_t launcher_pid(const struct launcher *launcher)
{
    return launcher->pid;
}

int launcher_descriptor(const struct launcher *launcher)
{
    return launcher->channel;
}

bool launcher_start(struct launcher *launcher, int cpu, GError **error)
{
    if (ftruncate(launcher->output, 0) != 0)
        return fail_errno(error, "cannot clear the command's output");
    send(launcher->channel, &cpu, sizeof(cpu), MSG_NOSIGNAL);
    return await_reply(launcher, error);
}

static off_t kept_output_start(const struct launcher *launcher)
{
    off_t size = lseek(launcher->output, 0, SEEK_END);
    return MAX(size - KEPT_OUTPUT_BYTES, 0);
}

bool launcher_poll(struct launcher *launcher, struct launch_result *result)
{
    fallocate(launcher->output, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kept_output_start(launcher));
    struct reply reply;
    ssize_t length = recv(launcher->channel, &reply, sizeof(reply), MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN)
        return false;
    *result = length == sizeof(reply) ? reply.result : (struct launch_result){.status = STATUS_CANNOT_RUN};
    return true;
}

char *launcher_output(const struct launcher *launcher)
{
    char bytes[KEPT_OUTPUT_BYTES];
    ssize_t length = pread(launcher->output, bytes, sizeof(bytes), kept_output_start(launcher));
    return g_utf8_make_valid(bytes, MAX(length, 0));
}
