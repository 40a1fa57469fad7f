/* Which processes the user means. A scope names some directly, and includes their descendants. */
#pragma once

#include "util/errors.h"

#include <sys/types.h>

enum scope_kind {
    SCOPE_HOST,
    SCOPE_PIDS,
    SCOPE_CGROUP,
    SCOPE_CONTAINER,
    SCOPE_POD,
    SCOPE_MATCH,
};

struct scope;

/* `argument` is the option's value. Fails if it is malformed, or names something that does not exist. */
struct scope *scope_new(enum scope_kind kind, const char *argument, GError **error);
struct scope *scope_of_pid(pid_t pid);
struct scope *scope_of_waiting_command(pid_t pid); /* it has no children yet, so scope_members seeks none */
void scope_free(struct scope *scope);

typedef struct scope Scope;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scope, scope_free)

enum scope_kind scope_kind(const struct scope *scope);
const GArray *scope_pids(const struct scope *scope); /* of pid_t; empty unless SCOPE_PIDS */

bool scope_names(const struct scope *scope, pid_t pid);
bool scope_includes(const struct scope *scope, pid_t pid);

/* The processes that it includes now, as pid_t, without kernel threads and the profiler itself. */
GArray *scope_members(const struct scope *scope);
