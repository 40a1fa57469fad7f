/* What a process says of itself, which overrides all else: in its DD_* and OTEL_* variables, and through its tracer. */
#pragma once

#include "agent/processes/notices.h"
#include "agent/processes/tracer_info.h"
#include "ruby/process/process.h"

/* It starts as zeros. Its objects may be NULL, and are replaced and never changed, so copies can share them. */
struct declaration {
    json_t *tags;         /* of service, env, version and runtime id, those that it gives */
    json_t *datadog_tags; /* the others that its traces have; they go to Datadog alone */

    json_t *variables;
    uint64_t stamp;
    json_t *published; /* by its tracer, which may have shut down since */
    struct tracer_info_place place;
    uint64_t next_search_ns;
};

void declaration_retain(const struct declaration *copy);
void declaration_clear(struct declaration *declaration);

/* For a copy that a child starts with. The tracer gives each process an id of its own. */
void declaration_fork(struct declaration *declaration);

bool declaration_awaits_id(const struct declaration *declaration); /* from the tracer that it inherited */

/* Reads what has changed. A process with no tracer is searched for one less often as it ages. */
void declaration_refresh(struct declaration *declaration, const struct ruby_process *process, uint64_t born_ns,
                         struct notices *notices);

/* Takes a NAME=VALUE that the kernel saw in the environment of a process, which may have gone. */
void declaration_note(struct declaration *declaration, const char *entry, pid_t pid, struct notices *notices);
