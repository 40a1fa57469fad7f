#include "cli/session/session.h"

#include "proc/launch/sudo.h"

#include <signal.h>
#include <unistd.h>

/* All are forked now, before the profiler changes its own priority, limits and signals, and has threads. */
static bool prepare_commands(struct session *session, bool spare_stdout, GError **error)
{
    const struct options *options = session->options;
    g_autoptr(Credentials) named = options->user ? credentials_named(options->user, error) : NULL;
    if (options->user && !named) {
        g_prefix_error(error, "--user: ");
        return false;
    }
    const struct credentials *user = named ? named : session->invoker;
    g_autofree char *program = sudo_find_program(user, options->operands[0]);
    if (program && !ruby_catalog_vet_program(session->catalog, program, options->recorder.allocations, error))
        return false;

    struct sigaction inherited;
    sigaction(SIGCHLD, NULL, &inherited);
    while (session->commands->len < MAX(options->repeat, 1)) {
        sigaction(SIGCHLD, &inherited, NULL); /* command_prepare resets it */
        struct command *command = command_prepare(options->operands, user, spare_stdout, error);
        if (!command)
            return false;
        g_ptr_array_add(session->commands, command);
    }
    session->command = session->commands->pdata[0];
    session->scope = scope_of_waiting_command(command_pid(session->command));
    return true;
}

bool session_prepare(struct session *session, bool spare_stdout, GError **error)
{
    const struct options *options = session->options;
    session->commands = g_ptr_array_new();
    session->catalog = options_catalog(options, error);
    if (!session->catalog)
        return false;
    if (!session->scope && options->operands[0])
        prepare_commands(session, spare_stdout, error);
    else if (!session->scope)
        session->scope = options_vetted_scope(options, session->catalog, error);
    return session->scope && (session->signals = signals_open(error)) >= 0;
}

bool session_start(struct session *session, const struct process_observer *observer, GError **error)
{
    session->recorder =
        recorder_new(&session->options->recorder, session->catalog, session->scope, observer, NULL, error);
    return session->recorder != NULL;
}

void session_clear(struct session *session)
{
    recorder_free(session->recorder);
    scope_free(session->scope);
    /* Last first: until it starts, each holds the channels of those before it open. */
    for (guint index = session->commands ? session->commands->len : 0; index-- > 0;)
        command_free(session->commands->pdata[index]);
    g_clear_pointer(&session->commands, g_ptr_array_unref);
    ruby_catalog_free(session->catalog);
    credentials_free(session->invoker);
    if (session->signals > 0)
        close(session->signals);
}

uint64_t session_end_ns(const struct session *session)
{
    uint64_t duration_ns = session->options->duration_ns;
    return duration_ns ? recorder_start_ns(session->recorder) + duration_ns : NEVER_NS;
}

uint64_t session_next_cut_ns(const struct session *session, uint64_t period_ns)
{
    uint64_t start_ns = recorder_start_ns(session->recorder);
    return period_ns ? start_ns + ((monotonic_ns() - start_ns) / period_ns + 1) * period_ns : NEVER_NS;
}
