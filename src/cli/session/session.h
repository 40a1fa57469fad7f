/* What `record`, `top` and `compare` each hold while they record: the targets, the recorder and the signals. */
#pragma once

#include "proc/launch/command.h"
#include "record/command_options.h"
#include "util/os/signals.h"

/* It starts as zeros, but for the options. */
struct session {
    const struct options *options;
    struct credentials *invoker; /* who runs the commands, unless --user says otherwise; may be NULL */
    struct ruby_catalog *catalog;
    GPtrArray *commands;     /* one for each run, all waiting from the start */
    struct command *command; /* the present one, or NULL */
    struct scope *scope;
    struct recorder *recorder;
    int signals; /* 0 until it is open; main keeps that number for stdin */
};

/* Unless the caller has set the scope, it takes the options' targets, and forks their command, which waits for
 * command_start. It blocks the signals, so start any thread after it. With `spare_stdout` a command prints to stderr.
 */
bool session_prepare(struct session *session, bool spare_stdout, GError **error);

bool session_start(struct session *session, const struct process_observer *observer, GError **error);
void session_clear(struct session *session); /* also frees the invoker */

uint64_t session_end_ns(const struct session *session); /* by --duration, or NEVER_NS */

/* The first multiple of the period after now, so that a late cut does not shift the later ones; NEVER_NS for 0. */
uint64_t session_next_cut_ns(const struct session *session, uint64_t period_ns);
