/* The fork server and its children, the parsers. It is a fresh run of the program, so that none of the profiler's
 * memory, environment or descriptors is in it, and a parser then costs only a fork. */
#include "sandbox/protocol.h"
#include "sandbox/sandbox.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static int receive_file(void)
{
    struct message_header header;
    int fd;
    g_autoptr(GBytes) payload = message_receive(OWN_SOCKET, &header, &fd);
    if (!payload)
        _exit(0);
    errno = header.code;
    return fd;
}

static int open_remotely(const struct target_root *root, const char *path)
{
    (void)root;
    struct message_header header = {.kind = MESSAGE_OPEN};
    return message_send(OWN_SOCKET, &header, path, strlen(path), -1) ? receive_file() : -1;
}

bool job_answer(struct job *job, const void *bytes, size_t size)
{
    g_byte_array_append(job->answer, bytes, (guint)size);
    return true;
}

static bool reply(const GByteArray *answer, const GError *problem)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    struct message_header header = {
        .kind = problem ? MESSAGE_ERROR : MESSAGE_ANSWER,
        .code = problem ? problem->code : 0,
        .memory_bytes = (uint64_t)usage.ru_maxrss * 1024,
        .cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
    };
    return problem ? message_send(OWN_SOCKET, &header, problem->message, strlen(problem->message), -1)
                   : message_send(OWN_SOCKET, &header, answer->data, answer->len, -1);
}

/* `confine_errno` is 0 unless confining it failed. */
G_GNUC_NORETURN static void serve_jobs(int confine_errno)
{
    struct job job = {.file = receive_file(), .root = &(struct target_root){.open = open_remotely}};
    for (;;) {
        struct message_header header;
        g_autoptr(GBytes) question = message_receive(OWN_SOCKET, &header, &job.attachment);
        if (!question)
            _exit(0);
        g_auto(descriptor) attachment = job.attachment;
        g_autoptr(GByteArray) answer = g_byte_array_new();
        g_autoptr(GError) problem = NULL;
        job.question = g_bytes_get_data(question, &job.size);
        job.answer = answer;
        job_handler handler = (job_handler)((intptr_t)sandbox_serve_if_started_to + header.handler);
        if (confine_errno)
            fail(&problem, "cannot confine its parser: %s; allow capset and seccomp filters", strerror(confine_errno));
        else if (handler(&job, &problem))
            g_clear_error(&problem);
        if (!reply(answer, problem))
            _exit(1);
    }
}

void sandbox_serve_if_started_to(void)
{
    if (strcmp(program_invocation_name, SERVER_NAME) != 0)
        return;
    closefrom(OWN_SOCKET + 1);
    prctl(PR_SET_NAME, SERVER_NAME);
    (void)signal(SIGCHLD, SIG_IGN);
    int confine_errno = drop_privilege() ? 0 : errno;
    for (;;) {
        struct message_header header;
        g_auto(descriptor) socket = -1;
        g_autoptr(GBytes) payload = message_receive(OWN_SOCKET, &header, &socket);
        if (!payload)
            _exit(0);
        if (fork() != 0)
            continue;
        /* This also closes the server's socket, on which a parser could take others' orders. */
        if (dup2(socket, OWN_SOCKET) < 0)
            _exit(1);
        serve_jobs(confine_errno || confine_parser(header.memory_bytes, header.code) ? confine_errno : errno);
    }
}
