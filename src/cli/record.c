/* `record`: profiles a command, some processes or the host. */
#include "cli/commands.h"
#include "cli/common/session.h"
#include "format/pprof/profile_files.h"
#include "util/os/terminal.h"

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET | -- COMMAND…]",
    .description = "Profiles a command, some processes or, with no target, every Ruby on the host, into a pprof file\n"
                   "(rbprof-<time>.pb.gz). A target includes its descendants. It stops at --duration, at Ctrl-C, or\n"
                   "when its targets end, and passes on a command's exit status; 125 is a failure of its own.",
    .examples = "  sudo rbprof-bpf record -- ruby app.rb\n"
                "  sudo -E env \"PATH=$PATH\" rbprof-bpf record -o specs.pb.gz -- bundle exec rspec\n"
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

static bool check_repeat(const struct options *options, GError **error)
{
    if (!options->operands[0])
        return fail(error, "--repeat runs a command several times, and there is none; add -- COMMAND");
    if (options->period_ns || options->duration_ns)
        return fail(error, "--repeat records each run whole, so it does not go with --%s",
                    options->period_ns ? "period" : "duration");
    g_autoptr(GPtrArray) earlier = g_ptr_array_new_with_free_func(g_free);
    if (options->output && g_file_test(options->output, G_FILE_TEST_IS_DIR) &&
        profile_files_find(options->output, earlier, NULL))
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

static int record_once(struct session *session)
{
    g_autoptr(GError) error = NULL;
    if (session->command && !command_start(session->command, &error))
        return print_failure(error, command_status(session->command));

    enum stop_request request = session_record(session);
    writer_add(session->writer, recorder_finish(session->recorder));
    session_conclude(session);
    recorder_detach(session->recorder);
    return session->command ? session_await_command(session, request) : 0;
}

int record_main(int argc, char **argv, GError **error)
{
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, NULL, argc, argv, error) || !check_options(&options, error))
        return *error ? STATUS_RECORD_FAILED : 0;
    g_auto(Session) session;
    if (!session_begin(&session, &options, error))
        return STATUS_RECORD_FAILED;
    int status = options.repeat ? session_repeat(&session) : record_once(&session);
    return session.failed ? STATUS_RECORD_FAILED : status;
}
