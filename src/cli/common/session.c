#include "cli/common/session.h"

#include "cli/commands.h"
#include "cli/terminal/last_stacks.h"
#include "cli/terminal/summary.h"
#include "loader/features.h"
#include "util/clock.h"
#include "util/os/terminal.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SIGNALLED_GRACE_NS (2 * SECOND_NS) /* for a command whose whole group was signalled to end in */
#define PROGRESS_INTERVAL_NS (100 * MILLISECOND_NS)

void session_clear(struct session *session)
{
    recorder_free(session->recorder);
    scope_free(session->scope);
    /* Last first: until it starts, each holds the channels of those before it open. */
    for (guint index = session->commands->len; index-- > 0;)
        command_free(session->commands->pdata[index]);
    g_ptr_array_unref(session->commands);
    ruby_catalog_free(session->catalog);
    output_free(session->stats_output);
    writer_free(session->writer);
    sink_free(session->sink);
    credentials_free(session->invoker);
    if (session->signals >= 0)
        close(session->signals);
}

static bool open_outputs(struct session *session, GError **error)
{
    const struct options *options = session->options;
    session->invoker = credentials_behind_sudo();
    enum sink_kind kind = options->repeat ? SINK_RUNS : options->period_ns ? SINK_PERIODS : SINK_FILE;
    session->sink = sink_open(options->output, kind, session->invoker, error);
    if (!session->sink || !options->stats)
        return session->sink != NULL;
    session->stats_output = output_open(options->stats, session->invoker, error);
    const struct output *file = sink_file(session->sink);
    if (session->stats_output && file && output_is_same(file, session->stats_output))
        return fail(error, "--stats and --output are both %s; give each its own", output_name(file));
    return session->stats_output != NULL;
}

/* All are forked now, before the profiler changes its own priority, limits and signals, and has threads. */
static bool prepare_commands(struct session *session, GError **error)
{
    const struct options *options = session->options;
    g_autoptr(Credentials) named = options->user ? credentials_named(options->user, error) : NULL;
    if (options->user && !named) {
        g_prefix_error(error, "--user: ");
        return false;
    }
    if (!ruby_catalog_vet_program(session->catalog, options->operands[0], options->recorder.allocations, error))
        return false;

    const struct output *file = sink_file(session->sink);
    bool stdout_is_taken =
        (file && output_is_stdout(file)) || (session->stats_output && output_is_stdout(session->stats_output));
    struct sigaction inherited;
    sigaction(SIGCHLD, NULL, &inherited);
    while (session->commands->len < MAX(options->repeat, 1)) {
        sigaction(SIGCHLD, &inherited, NULL); /* command_prepare resets it */
        struct command *command =
            command_prepare(options->operands, named ? named : session->invoker, stdout_is_taken, error);
        if (!command)
            return false;
        g_ptr_array_add(session->commands, command);
    }
    session->command = session->commands->pdata[0];
    session->scope = scope_of_pid(command_pid(session->command));
    return true;
}

static bool choose_targets(struct session *session, GError **error)
{
    const struct options *options = session->options;
    if (options->operands[0])
        return prepare_commands(session, error);
    session->scope = options_vetted_scope(options, session->catalog, error);
    return session->scope != NULL;
}

static bool write_profile(void *sink, void *job, GError **error)
{
    g_autoptr(Profile) profile = job;
    return sink_write(sink, profile, error);
}

bool session_begin(struct session *session, const struct options *options, GError **error)
{
    *session = (struct session){.options = options, .commands = g_ptr_array_new(), .signals = -1};
    if (!features_check_basics(error) || !open_outputs(session, error))
        return false;
    session->catalog = options_catalog(session->options, error);
    if (!session->catalog || !choose_targets(session, error))
        return false;
    session->signals = signals_open(error);
    if (session->signals < 0)
        return false;
    session->writer = writer_new(write_profile, session->sink);
    session->recorder = recorder_new(&session->options->recorder, session->catalog, session->scope, NULL, error);
    return session->recorder != NULL;
}

/* A cgroup or a pattern may get new members at any time, so with a duration the whole of it is recorded. */
static bool targets_ended(const struct session *session)
{
    enum scope_kind kind = scope_kind(session->scope);
    if (kind == SCOPE_HOST || (session->options->duration_ns && (kind == SCOPE_CGROUP || kind == SCOPE_MATCH)))
        return false;
    return recorder_targets_ended(session->recorder);
}

static void clear_progress(const struct session *session)
{
    if (session->live)
        summary_clear_progress(session->command != NULL);
}

static void report_write_errors(struct session *session)
{
    for (GError *error; (error = writer_take_error(session->writer)); g_error_free(error)) {
        clear_progress(session);
        print_failure(error, STATUS_RECORD_FAILED);
        session->failed = true;
    }
}

static void keep_user_informed(struct session *session, bool command_just_ended)
{
    const struct stats *stats = recorder_stats(session->recorder);
    if (command_just_ended || stats->refusals->len > session->refusals_shown ||
        json_array_size(stats->deaths) > session->deaths_shown)
        clear_progress(session);
    session->refusals_shown = summary_warn_of_refusals(stats, session->refusals_shown);
    session->deaths_shown = last_stacks_print(stats, session->deaths_shown);
    if (command_just_ended && !session->options->quiet)
        print_line(stderr, "The command has ended. Recording what it left running; Ctrl-C stops.");
    if (session->live && monotonic_ns() >= session->next_progress_ns) {
        summary_show_progress(stats, session->command != NULL);
        session->next_progress_ns = monotonic_ns() + PROGRESS_INTERVAL_NS;
    }
}

/* The first multiple of the period after now, so that a late cut does not shift the later ones. */
static uint64_t next_cut_ns(const struct session *session)
{
    uint64_t period_ns = session->options->period_ns;
    uint64_t start_ns = recorder_start_ns(session->recorder);
    return period_ns ? start_ns + ((monotonic_ns() - start_ns) / period_ns + 1) * period_ns : NEVER_NS;
}

enum stop_request session_record(struct session *session)
{
    uint64_t duration_ns = session->options->duration_ns;
    uint64_t end_ns = duration_ns ? recorder_start_ns(session->recorder) + duration_ns : NEVER_NS;
    uint64_t cut_ns = next_cut_ns(session);
    bool command_ended = !session->command;
    enum stop_request request = STOP_NONE;

    session->live = !session->options->quiet && is_interactive(stderr);
    while (request == STOP_NONE && monotonic_ns() < end_ns) {
        if (monotonic_ns() >= cut_ns) {
            writer_add(session->writer, recorder_cut(session->recorder));
            cut_ns = next_cut_ns(session);
        }
        /* Asked before the drain, which then holds the command's exit. */
        bool just_ended = !command_ended && command_has_ended(session->command);
        uint64_t next_ns = recorder_step(session->recorder);
        if (targets_ended(session))
            break;
        command_ended |= just_ended;
        report_write_errors(session);
        keep_user_informed(session, just_ended);
        request =
            signals_wait(session->signals, recorder_descriptor(session->recorder), MIN(next_ns, MIN(cut_ns, end_ns)));
    }
    clear_progress(session);
    session->live = false;
    return request;
}

void session_conclude(struct session *session)
{
    /* Written before anything is printed, since a terminal that has gone away can hold up the printing. */
    writer_wait(session->writer);
    report_write_errors(session);
    const struct stats *stats = recorder_stats(session->recorder);
    g_autoptr(GError) error = NULL;
    g_autofree char *json = session->stats_output ? stats_to_json(stats) : NULL;
    if (json && !output_write(session->stats_output, json, strlen(json), &error)) {
        print_failure(error, STATUS_RECORD_FAILED);
        session->failed = true;
    }

    summary_warn_of_refusals(stats, session->refusals_shown);
    if (!session->options->quiet)
        summary_print(stats, &session->options->recorder);
    summary_print_warnings(stats);
    last_stacks_print(stats, session->deaths_shown);
    last_stacks_print_rest(stats);
    g_autofree char *written = sink_describe(session->sink);
    if (!session->failed && !session->options->quiet)
        print_line(stderr, "Wrote %s", written);
}

int session_await_command(const struct session *session, enum stop_request request)
{
    uint64_t give_up_ns = request == STOP_FROM_PROCESS ? monotonic_ns() + SIGNALLED_GRACE_NS : NEVER_NS;
    while (!command_has_ended(session->command)) {
        if (monotonic_ns() >= give_up_ns) {
            print_warning("the command is still running, as process %d", command_pid(session->command));
            return 0;
        }
        if (signals_wait(session->signals, -1, give_up_ns) == STOP_FROM_PROCESS)
            give_up_ns = MIN(give_up_ns, monotonic_ns() + SIGNALLED_GRACE_NS);
    }
    int status = command_status(session->command);
    /* From env or a shell, on behalf of a script's first line. */
    if (status == STATUS_NOT_FOUND && session->invoker && recorder_stats(session->recorder)->processes == 0)
        print_warning("sudo resets PATH, so if Ruby was not found, try: sudo -E env \"PATH=$PATH\" rbprof-bpf …");
    return status;
}
