/* `record --repeat`: one recorder serves every run, and its profile is cut after each. */
#include "cli/commands.h"
#include "cli/common/session.h"
#include "util/clock.h"
#include "util/os/terminal.h"

static void turn_to(struct session *session, guint run)
{
    g_autoptr(Scope) earlier = session->scope;
    session->command = session->commands->pdata[run];
    session->scope = scope_of_pid(command_pid(session->command));
    recorder_retarget(session->recorder, session->scope);
}

/* Ctrl-C may have ended the command before we came to read of it. */
static enum stop_request with_pending(const struct session *session, enum stop_request request)
{
    return request != STOP_NONE ? request : signals_wait(session->signals, -1, 0);
}

static void keep(struct session *session, const struct profile *profile, guint run, bool complete)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = sink_write_run(session->sink, profile, run + 1, complete, &error);
    if (!path) {
        print_failure(error, STATUS_RECORD_FAILED);
        session->failed = true;
    } else if (!complete) {
        print_warning("run %u of %u did not succeed, so no more follow; its profile is set aside as %s", run + 1,
                      session->commands->len, path);
    } else if (!session->options->quiet) {
        print_line(stderr, "Run %u of %u: %.2fs", run + 1, session->commands->len,
                   seconds_in((uint64_t)profile_get_header(profile)->duration_ns));
    }
}

/* Gives whether the run was complete. Its profile is written before the next starts, which it would slow. */
static bool record_run(struct session *session, guint run, int *status)
{
    g_autoptr(GError) error = NULL;
    if (!command_start(session->command, &error)) {
        *status = print_failure(error, command_status(session->command));
        return false;
    }
    enum stop_request request = with_pending(session, session_record(session));
    g_autoptr(Profile) profile = recorder_cut(session->recorder);
    if (request != STOP_NONE)
        keep(session, profile, run, false);
    *status = session_await_command(session, request);
    if (request == STOP_NONE)
        keep(session, profile, run, *status == 0);
    return request == STOP_NONE && *status == 0 && !session->failed;
}

int session_repeat(struct session *session)
{
    int status = 0;
    guint done = 0;
    while (record_run(session, done, &status) && ++done < session->commands->len) {
        turn_to(session, done);
        if (with_pending(session, STOP_NONE) != STOP_NONE) {
            print_warning("stopped after run %u of %u", done, session->commands->len);
            break;
        }
    }
    if (done > 0 || (status != STATUS_CANNOT_RUN && status != STATUS_NOT_FOUND))
        session_conclude(session);
    /* Success would tell a script that the folder is whole. */
    return status == 0 && done < session->commands->len ? STATUS_RECORD_FAILED : status;
}
