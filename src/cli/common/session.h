/* One use of `record`: its outputs, its targets and its recorder, and the loop that serves them. */
#pragma once

#include "export/files/sink.h"
#include "export/files/writer.h"
#include "proc/launch/command.h"
#include "record/command_options.h"
#include "util/os/signals.h"

struct session {
    const struct options *options;
    struct credentials *invoker;
    struct sink *sink;
    struct writer *writer;
    struct output *stats_output;
    struct ruby_catalog *catalog;
    GPtrArray *commands;     /* one for each run, all waiting from the start */
    struct command *command; /* the present one, or NULL */
    struct scope *scope;
    struct recorder *recorder;
    int signals;
    size_t deaths_shown;
    guint refusals_shown;
    bool live; /* there is a line of progress */
    uint64_t next_progress_ns;
    bool failed; /* a profile could not be written */
};

/* Everything that can be refused is checked here, before a command is let go. Clear it whether or not it succeeds. */
bool session_begin(struct session *session, const struct options *options, GError **error);
void session_clear(struct session *session);

typedef struct session Session;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* Until the duration is over, the targets end, or there is a request to stop. */
enum stop_request session_record(struct session *session);

/* Waits for the profiles to be written, writes the stats, and prints the summary. */
void session_conclude(struct session *session);

/* Gives the command's status. It is never signalled: if we alone were told to stop, it is left to run. */
int session_await_command(const struct session *session, enum stop_request request);

/* Records each command in turn, and gives the exit status. */
int session_repeat(struct session *session);
