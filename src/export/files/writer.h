/* Writes profiles or reports on a thread of its own, so that the ring is drained meanwhile. */
#pragma once

#include "util/errors.h"

struct writer;

/* It is given each job in turn, and frees it. */
typedef bool (*write_function)(void *context, void *job, GError **error);

struct writer *writer_new(write_function write, void *context);
void writer_free(struct writer *writer); /* waits for what is left */

/* It waits only if many jobs are still to be written, which bounds the memory that they hold. */
void writer_add(struct writer *writer, void *job);
void writer_wait(struct writer *writer); /* until all are written; only then may the context be looked at */

GError *writer_take_error(struct writer *writer); /* the oldest that has not been taken, or NULL */
