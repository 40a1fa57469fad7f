/* The stack walker, run in user space on any memory. */
#pragma once

#include "proc/memory.h"
#include "shared/walk.h"

struct ruby_reader;

typedef void (*description_handler)(void *context, const struct description *description);

/* Borrows the memory. `handler` gets each description, and may be NULL. */
struct ruby_reader *ruby_reader_new(const struct ruby_build *build, uint64_t bias, const struct memory *memory,
                                    description_handler handler, void *context);
void ruby_reader_free(struct ruby_reader *reader);

typedef struct ruby_reader RubyReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RubyReader, ruby_reader_free)

/* For the steps of shared/walk.h. */
struct walk *ruby_reader_walk(struct ruby_reader *reader);

/* The addresses of the threads of every Ractor, oldest first, as uint64_t. After walk_open. */
GArray *ruby_reader_threads(struct ruby_reader *reader);

/* Whether `value` is a Ruby string that holds `text`. It overwrites the walk's description. */
bool ruby_reader_string_is(struct ruby_reader *reader, uint64_t value, const char *text);

/* The loaded thread's pthread id, and its native id as its own PID namespace has it; 0 where there is none. */
uint64_t ruby_reader_pthread(const struct ruby_reader *reader);
pid_t ruby_reader_tid(const struct ruby_reader *reader);
bool ruby_reader_is_shared(const struct ruby_reader *reader); /* the loaded thread is an M:N thread */

/* After walk_stack. A running frame's line is known only from its registers if a JIT may be running it, so in a
 * process that has generated code it gets none. */
void ruby_reader_drop_jit_line(struct ruby_reader *reader, pid_t pid);
