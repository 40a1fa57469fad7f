#include "util/os/signals.h"

#include "util/clock.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

int signals_open(GError **error)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGQUIT);
    sigaddset(&wanted, SIGCHLD);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as nohup leaves it */
        sigaddset(&wanted, SIGHUP);

    /* With these blocked, a closed pipe and a file-size limit are errors like any other. */
    sigset_t blocked = wanted;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);

    int signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        fail_errno(error, "cannot wait for signals");
    return signals;
}

static struct signalfd_siginfo wait_for_one(int signals, const int *others, size_t count, uint64_t deadline_ns)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t wait_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
    struct timespec timeout = {.tv_sec = (time_t)(wait_ns / SECOND_NS), .tv_nsec = (long)(wait_ns % SECOND_NS)};
    g_autofree struct pollfd *watched = g_new(struct pollfd, count + 1);
    for (size_t index = 0; index <= count; index++)
        watched[index] = (struct pollfd){.fd = index ? others[index - 1] : signals, .events = POLLIN};
    ppoll(watched, count + 1, deadline_ns == NEVER_NS ? NULL : &timeout, NULL);

    struct signalfd_siginfo received;
    if (!watched[0].revents || read(signals, &received, sizeof(received)) != sizeof(received) ||
        received.ssi_signo == SIGCHLD)
        return (struct signalfd_siginfo){0};
    return received;
}

enum stop_request signals_wait(int signals, const int *others, size_t count, uint64_t deadline_ns)
{
    struct signalfd_siginfo received = wait_for_one(signals, others, count, deadline_ns);
    if (!received.ssi_signo)
        return STOP_NONE;
    return received.ssi_code == SI_KERNEL ? STOP_FROM_TERMINAL : STOP_FROM_PROCESS;
}

int signals_wait_for_number(int signals, int other, uint64_t deadline_ns)
{
    return (int)wait_for_one(signals, &other, 1, deadline_ns).ssi_signo;
}
