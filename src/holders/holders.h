/* Reads a running Ruby's whole heap from outside, and tells what holds each live object. docs/holders.md has the rules
 * for users, and read/reader.h the way in which a heap that changes is read. */
#pragma once

#include "holders/scan/target.h"
#include "holders/store/budget.h"
#include "profile/profile.h"

/* A profile of TYPE_HEAP_OBJECTS and TYPE_HEAP_BYTES, with the comments of profile/comments.h. Fails with ERROR_GONE if
 * the process exits or execs. `name` is its `process name`. */
struct profile *holders_read(const struct heap_target *target, const char *name, struct read_budget *budget,
                             GError **error);

/* The same, for a process that has passed its check. */
struct profile *holders_of_process(struct ruby_process *process, const char *name, struct read_budget *budget,
                                   GError **error);
