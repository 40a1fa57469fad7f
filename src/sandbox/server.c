/* The fork server and its children, the parsers. It is a fresh run of the program, so that none of the profiler's
 * memory, environment or descriptors is in it, and a parser then costs only a fork. */
#include "sandbox/protocol.h"

#include "util/clock.h"
#include "util/os/files.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct remote_opener {
    struct file_opener opener;
    int socket;
};

static int receive_file(int socket)
{
    struct message_header header;
    int fd;
    g_autoptr(GBytes) payload = message_receive(socket, &header, &fd);
    if (!payload)
        _exit(0);
    errno = header.code;
    return fd;
}

static int open_remotely(const struct file_opener *opener, const char *path)
{
    int socket = ((const struct remote_opener *)opener)->socket;
    return message_send(socket, &(struct message_header){.kind = MESSAGE_OPEN}, path, strlen(path), -1)
               ? receive_file(socket)
               : -1;
}

static uint64_t peak_rss_bytes(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)usage.ru_maxrss * 1024 : 0;
}

static bool reply(int socket, const GByteArray *answer, const GError *problem)
{
    struct message_header header = {
        .kind = problem ? MESSAGE_ERROR : MESSAGE_ANSWER,
        .code = problem ? problem->code : 0,
        .memory_bytes = peak_rss_bytes(),
        .cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
    };
    return problem ? message_send(socket, &header, problem->message, strlen(problem->message), -1)
                   : message_send(socket, &header, answer->data, answer->len, -1);
}

/* `refusal` is the errno with which confining it failed, or 0. */
G_GNUC_NORETURN static void serve_jobs(int socket, int refusal)
{
    struct remote_opener opener = {{open_remotely}, socket};
    struct job job = {.file = receive_file(socket), .opener = &opener.opener};
    for (;;) {
        struct message_header header;
        g_autoptr(GBytes) question = message_receive(socket, &header, &job.attachment);
        if (!question)
            _exit(0);
        g_auto(descriptor) attachment = job.attachment;
        g_autoptr(GByteArray) answer = g_byte_array_new();
        g_autoptr(GError) problem = NULL;
        job.question = g_bytes_get_data(question, &job.size);
        job.answer = answer;
        if (refusal)
            fail(&problem, "cannot confine its parser: %s; allow capset and seccomp filters", strerror(refusal));
        else if (handler_from_offset(header.handler)(&job, &problem))
            g_clear_error(&problem);
        if (!reply(socket, answer, problem))
            _exit(1);
    }
}

void sandbox_serve_if_started_to(void)
{
    if (strcmp(program_invocation_name, SERVER_NAME) != 0)
        return;
    closefrom(SERVER_SOCKET + 1);
    prctl(PR_SET_NAME, SERVER_NAME);
    (void)signal(SIGCHLD, SIG_IGN);
    int refusal = drop_privilege() ? 0 : errno;
    for (;;) {
        struct message_header header;
        g_auto(descriptor) socket = -1;
        g_autoptr(GBytes) payload = message_receive(SERVER_SOCKET, &header, &socket);
        if (!payload)
            _exit(0);
        if (fork() != 0)
            continue;
        close(SERVER_SOCKET);
        serve_jobs(socket, refusal || confine_parser(header.memory_bytes, header.code) ? refusal : errno);
    }
}
