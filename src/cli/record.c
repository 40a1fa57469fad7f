/* `record`: profiles a command, some processes or the host. */
#include "cli/commands.h"
#include "cli/session/session.h"
#include "cli/terminal/last_stacks.h"
#include "cli/terminal/summary.h"
#include "export/files/sink.h"
#include "export/files/writer.h"
#include "format/pprof/profile_files.h"
#include "loader/features.h"
#include "util/os/terminal.h"

#include <string.h>

#define STATUS_RECORD_FAILED 125
#define SIGNALLED_GRACE_NS (2 * SECOND_NS) /* for a command whose whole group was signalled to end in */
#define PROGRESS_INTERVAL_NS (100 * MILLISECOND_NS)

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET | -- COMMAND…]",
    .description = "Profiles a command, some processes or, with no target, every Ruby on the host, into a pprof file\n"
                   "(rbprof-<time>.pb.gz). A target includes its descendants. It stops at --duration, at Ctrl-C, or\n"
                   "when its targets end, and passes on a command's exit status; 125 is a failure of its own.",
    .examples = "  sudo rbprof-bpf record -- ruby app.rb\n"
                "  sudo rbprof-bpf record -o specs.pb.gz -- bundle exec rspec\n"
                "  sudo rbprof-bpf record -p 1234 -d 30s\n"
                "  sudo rbprof-bpf record -p 1234 --period 1m --timeline -o profiles\n"
                "  sudo rbprof-bpf record -p 1234 -d 10m --collect heap -o leak.pb.gz\n"
                "  sudo rbprof-bpf record --collect alloc --alloc-exact -- ruby benchmark.rb\n"
                "  sudo rbprof-bpf record --repeat 10 -o base -- ruby benchmark.rb\n"
                "  sudo rbprof-bpf record --match '^puma' -d 1m --stats stats.json\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_RECORD | OPTIONS_SAMPLING | OPTIONS_FRAMES | OPTIONS_LAYOUT,
    .takes_command = true,
    .takes_operands = true,
};

struct recording {
    struct options options;
    struct session session;
    struct sink *sink;
    struct writer *writer;
    struct output *stats_output;
    size_t deaths_shown;
    guint refusals_shown;
    bool live; /* there is a line of progress */
    uint64_t next_progress_ns;
    bool failed; /* an output could not be written */
};

static bool check_repeat(const struct options *options, GError **error)
{
    if (!options->operands[0])
        return fail(error, "--repeat runs a command several times, and there is none; add -- COMMAND");
    if (options->period_ns || options->duration_ns)
        return fail(error, "--repeat records each run whole, so it does not go with --%s",
                    options->period_ns ? "period" : "duration");
    g_autoptr(GPtrArray) earlier = g_ptr_array_new_with_free_func(g_free);
    if (options->output && g_file_test(options->output, G_FILE_TEST_IS_DIR) &&
        profile_files_find(options->output, FOLDER_ALONE, earlier, NULL))
        return fail(error,
                    "%s already has profiles, which would be mixed with these; remove them, or name another folder",
                    options->output);
    return true;
}

static bool check_options(const struct options *options, GError **error)
{
    if (options->user && !options->operands[0])
        return fail(error, "--user says who runs a command, and there is none; add -- COMMAND");
    return !options->repeat || check_repeat(options, error);
}

static bool write_profile(void *sink, void *job, GError **error)
{
    g_autoptr(Profile) profile = job;
    return sink_write(sink, profile, error);
}

/* Everything that can be refused is checked here, before a command is started. */
static bool begin(struct recording *recording, GError **error)
{
    const struct options *options = &recording->options;
    struct session *session = &recording->session;
    if (!check_options(options, error) || !features_check_basics(error))
        return false;
    session->invoker = credentials_behind_sudo();
    enum sink_kind kind = options->repeat ? SINK_RUNS : options->period_ns ? SINK_PERIODS : SINK_FILE;
    recording->sink = sink_open(options->output, kind, session->invoker, error);
    if (!recording->sink ||
        (options->stats && !(recording->stats_output = output_open(options->stats, session->invoker, error))))
        return false;
    const struct output *file = sink_file(recording->sink);
    const struct output *stats = recording->stats_output;
    if (file && stats && output_is_same(file, stats))
        return fail(error, "--stats and --output are both %s; give each its own", output_name(file));
    if (!session_prepare(session, (file && output_is_stdout(file)) || (stats && output_is_stdout(stats)), error))
        return false;
    recording->writer = writer_new(write_profile, recording->sink);
    return session_start(session, NULL, error);
}

/* A cgroup or a pattern may get new members at any time, so with a duration the whole of it is recorded. */
static bool targets_ended(const struct session *session)
{
    enum scope_kind kind = scope_kind(session->scope);
    if (kind == SCOPE_HOST || (session->options->duration_ns && (kind == SCOPE_CGROUP || kind == SCOPE_MATCH)))
        return false;
    return recorder_targets_ended(session->recorder);
}

static void clear_progress(const struct recording *recording)
{
    if (recording->live)
        summary_clear_progress(recording->session.command != NULL);
}

/* Takes the error. The recording goes on. */
static void report_write_error(struct recording *recording, GError *error)
{
    clear_progress(recording);
    print_failure(error, STATUS_RECORD_FAILED);
    recording->failed = true;
    g_error_free(error);
}

static void report_writer_errors(struct recording *recording)
{
    for (GError *error; (error = writer_take_error(recording->writer));)
        report_write_error(recording, error);
}

static void keep_user_informed(struct recording *recording, bool command_just_ended)
{
    const struct stats *stats = recorder_stats(recording->session.recorder);
    if (command_just_ended || stats->refusals->len > recording->refusals_shown ||
        json_array_size(stats->deaths) > recording->deaths_shown)
        clear_progress(recording);
    recording->refusals_shown = summary_warn_of_refusals(stats, recording->refusals_shown);
    recording->deaths_shown = last_stacks_print(stats, recording->deaths_shown);
    if (command_just_ended && !recording->options.quiet)
        print_line(stderr, "The command has ended. Recording what it left running; Ctrl-C stops.");
    if (recording->live && monotonic_ns() >= recording->next_progress_ns) {
        summary_show_progress(stats, recording->session.command != NULL);
        recording->next_progress_ns = monotonic_ns() + PROGRESS_INTERVAL_NS;
    }
}

/* Until the duration is over, the targets end, or there is a request to stop. */
static enum stop_request record_until_done(struct recording *recording)
{
    const struct session *session = &recording->session;
    uint64_t end_ns = session_end_ns(session);
    uint64_t cut_ns = session_next_cut_ns(session, recording->options.period_ns);
    int ring = recorder_descriptor(session->recorder);
    bool command_ended = !session->command;
    enum stop_request request = STOP_NONE;

    recording->live = !recording->options.quiet && is_interactive(stderr);
    while (request == STOP_NONE && monotonic_ns() < end_ns) {
        if (monotonic_ns() >= cut_ns) {
            writer_add(recording->writer, recorder_cut(session->recorder));
            cut_ns = session_next_cut_ns(session, recording->options.period_ns);
        }
        /* Asked before the drain, which then holds the command's exit. */
        bool just_ended = !command_ended && command_has_ended(session->command);
        uint64_t next_ns = recorder_step(session->recorder);
        if (targets_ended(session))
            break;
        command_ended |= just_ended;
        report_writer_errors(recording);
        keep_user_informed(recording, just_ended);
        if (recording->live)
            next_ns = MIN(next_ns, monotonic_ns() + DRAIN_INTERVAL_NS);
        request = signals_wait(session->signals, &ring, 1, MIN(next_ns, MIN(cut_ns, end_ns)));
    }
    clear_progress(recording);
    recording->live = false;
    return request;
}

/* Waits for the profiles to be written, writes the stats, and prints the summary. */
static void conclude(struct recording *recording)
{
    /* Written before anything is printed, since a terminal that has gone away can hold up the printing. */
    writer_wait(recording->writer);
    report_writer_errors(recording);
    const struct stats *stats = recorder_stats(recording->session.recorder);
    GError *error = NULL;
    g_autofree char *json = recording->stats_output ? stats_to_json(stats) : NULL;
    if (json && !output_write(recording->stats_output, json, strlen(json), &error))
        report_write_error(recording, error);

    summary_warn_of_refusals(stats, recording->refusals_shown);
    if (!recording->options.quiet)
        summary_print(stats, &recording->options.recorder, recording->failed ? NULL : sink_readable(recording->sink));
    summary_print_warnings(stats);
    last_stacks_print(stats, recording->deaths_shown);
    last_stacks_print_rest(stats);
    g_autofree char *written = sink_describe(recording->sink);
    if (!recording->failed && !recording->options.quiet)
        print_line(stderr, "Wrote %s", written);
}

/* Gives the command's status. It is never signalled: if we alone were told to stop, it is left to run. */
static int await_command(const struct session *session, enum stop_request request)
{
    uint64_t give_up_ns = request == STOP_FROM_PROCESS ? monotonic_ns() + SIGNALLED_GRACE_NS : NEVER_NS;
    while (!command_has_ended(session->command)) {
        if (monotonic_ns() >= give_up_ns) {
            print_warning("the command is still running, as process %d", command_pid(session->command));
            return 0;
        }
        if (signals_wait(session->signals, NULL, 0, give_up_ns) == STOP_FROM_PROCESS)
            give_up_ns = MIN(give_up_ns, monotonic_ns() + SIGNALLED_GRACE_NS);
    }
    return command_status(session->command);
}

static int record_once(struct recording *recording)
{
    const struct session *session = &recording->session;
    g_autoptr(GError) error = NULL;
    if (session->command && !command_start(session->command, &error))
        return print_failure(error, command_status(session->command));

    enum stop_request request = record_until_done(recording);
    writer_add(recording->writer, recorder_finish(session->recorder));
    conclude(recording);
    recorder_detach(session->recorder);
    return session->command ? await_command(session, request) : 0;
}

static void write_run(struct recording *recording, const struct profile *profile, guint run, bool complete)
{
    GError *error = NULL;
    g_autofree char *path = sink_write_run(recording->sink, profile, run + 1, complete, &error);
    if (!path)
        report_write_error(recording, error);
    else if (!complete)
        print_warning("run %u of %u did not succeed, so no more follow; its profile is set aside as %s", run + 1,
                      recording->options.repeat, path);
    else if (!recording->options.quiet)
        print_line(stderr, "Run %u of %u: %.2fs", run + 1, recording->options.repeat,
                   seconds_in((uint64_t)profile_get_header(profile)->duration_ns));
}

/* Gives whether the run was complete. Its profile is written before the next starts, which it would slow. */
static bool record_run(struct recording *recording, guint run, int *status)
{
    const struct session *session = &recording->session;
    g_autoptr(GError) error = NULL;
    if (!command_start(session->command, &error)) {
        *status = print_failure(error, command_status(session->command));
        return false;
    }
    enum stop_request request = record_until_done(recording);
    if (request == STOP_NONE) /* Ctrl-C may have ended the command before we read the signal. */
        request = signals_wait(session->signals, NULL, 0, 0);
    g_autoptr(Profile) profile = recorder_cut(session->recorder);
    if (request != STOP_NONE)
        write_run(recording, profile, run, false);
    *status = await_command(session, request);
    if (request == STOP_NONE)
        write_run(recording, profile, run, *status == 0);
    return request == STOP_NONE && *status == 0 && !recording->failed;
}

/* --repeat: one recorder serves every run, and its profile is cut after each. */
static int record_repeatedly(struct recording *recording)
{
    struct session *session = &recording->session;
    guint runs = recording->options.repeat;
    int status = 0;
    guint done = 0;
    while (record_run(recording, done, &status) && ++done < runs) {
        g_autoptr(Scope) earlier = session->scope;
        session->command = session->commands->pdata[done];
        session->scope = scope_of_waiting_command(command_pid(session->command));
        recorder_retarget(session->recorder, session->scope);
        if (signals_wait(session->signals, NULL, 0, 0) != STOP_NONE) {
            print_warning("stopped after run %u of %u", done, runs);
            break;
        }
    }
    if (done > 0 || (status != STATUS_CANNOT_RUN && status != STATUS_NOT_FOUND))
        conclude(recording);
    /* Success would tell a script that the folder is whole. */
    return status == 0 && done < runs ? STATUS_RECORD_FAILED : status;
}

bool record_main(struct invocation *invocation, GError **error)
{
    struct recording recording = {.session.options = &recording.options};
    invocation->failure_status = STATUS_RECORD_FAILED;
    bool begun = options_parse(&recording.options, &SYNTAX, NULL, invocation->argc, invocation->argv, error) &&
                 begin(&recording, error);
    if (begun) {
        int status = recording.options.repeat ? record_repeatedly(&recording) : record_once(&recording);
        invocation->status = recording.failed ? STATUS_RECORD_FAILED : status;
    }
    output_free(recording.stats_output);
    writer_free(recording.writer);
    sink_free(recording.sink);
    session_clear(&recording.session);
    options_clear(&recording.options);
    return begun;
}
