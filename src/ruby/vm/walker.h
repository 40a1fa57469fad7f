/* The walker, run in user space on any memory: a struct walk for the steps of shared/walk.h. */
#pragma once

#include "proc/memory.h"
#include "shared/walk.h"

typedef void (*description_handler)(void *context, const struct description *description);

/* The first borrows the memory, and the second opens a process's. */
struct walk *walker_new(const struct ruby_build *build, uint64_t bias, const struct memory *memory);
struct walk *walker_open(const struct ruby_build *build, uint64_t bias, pid_t pid, GError **error);
void walker_free(struct walk *walk);

typedef struct walk Walk;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Walk, walker_free)

/* Without one, descriptions are dropped. */
void walker_set_handler(struct walk *walk, description_handler handler, void *context);

/* Borrows it. Without one, or with NULL, no frame has a rule. */
void walker_set_label_program(struct walk *walk, const struct label_program *program);

/* The addresses of the living threads of every Ractor, oldest first, as uint64_t. After walk_open. */
GArray *walker_threads(struct walk *walk);

/* The object spaces, as uint64_t, of which there may be one for each Ractor. After walk_open. */
GArray *walker_objspaces(struct walk *walk);

/* Whether `value` is a Ruby string that holds `text`. It overwrites the walk's description. */
bool walker_string_is(struct walk *walk, uint64_t value, const char *text);

/* After walk_stack: makes `frame` the thread's first, which backtraces leave out. False if that has no iseq, as in a
 * fiber. */
bool walker_select_first_frame(struct walk *walk);
