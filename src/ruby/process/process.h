/* A process that has Ruby loaded. It stays usable after the process has gone, for naming its last samples. */
#pragma once

#include "ruby/process/catalog.h"
#include "ruby/vm/walker.h"

struct ruby_process;

/* Fails with ERROR_NOT_RUBY, ERROR_GONE, ERROR_DENIED or ERROR_PENDING, or if a file cannot be parsed. The catalog must
 * outlive the result. */
struct ruby_process *ruby_process_find(struct ruby_catalog *catalog, pid_t pid, GError **error);
struct ruby_process *ruby_process_fork(const struct ruby_process *parent, pid_t pid);
void ruby_process_free(struct ruby_process *process);

typedef struct ruby_process RubyProcess;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RubyProcess, ruby_process_free)

pid_t ruby_process_pid(const struct ruby_process *process);
struct ruby_binary *ruby_process_binary(const struct ruby_process *process);
uint64_t ruby_process_bias(const struct ruby_process *process);
struct sandbox *ruby_process_sandbox(const struct ruby_process *process);

/* Makes sure that its binary has a layout that passed the live check, and the sites that the catalog wants. One
 * attempt: see ruby_calibrate. */
bool ruby_process_check(struct ruby_process *process, GError **error);
bool ruby_error_may_pass(const GError *error);

/* The same, but it waits a little for a VM that is starting or busy. */
bool ruby_process_check_patiently(struct ruby_process *process, GError **error);

/* After a successful check: a walker of its memory, for the caller to free. */
struct walk *ruby_process_walker(const struct ruby_process *process, GError **error);

/* The file that holds an address of its code, or NULL. Borrowed until the next call. */
const char *ruby_process_file_at(struct ruby_process *process, uint64_t address);

/* Turns bytes in one of its encodings into UTF-8. */
char *ruby_process_decode(struct ruby_process *process, const char *bytes, size_t length, uint32_t encoding);

/* Describes a frame that the kernel found paged out, if its epoch has not ended. The caller frees the result. */
struct description *ruby_process_describe(const struct ruby_process *process, const struct description *paged_out);

/* environment.c: the present values, as UTF-8, of those of `names` that are set, by name. No other is kept. NULL if the
 * process has gone, or if nothing has changed since the call that set `stamp`, which starts as 0. */
GHashTable *ruby_process_variables(const struct ruby_process *process, const char *const *names, uint64_t *stamp);

struct jit_reading {
    const char *name; /* static: "YJIT", "ZJIT", "MJIT", "RJIT" or JIT_NONE; NULL if it cannot be told */
    bool is_final;    /* a later reading would tell no more */
};

/* After a successful check. The first reads the process, in jit.c, and the second keeps a final reading. */
struct jit_reading jit_read(const struct ruby_process *process);
struct jit_reading ruby_process_jit(struct ruby_process *process);

enum ruby_stage {
    RUBY_IN_PROGRAM, /* or it cannot be told */
    RUBY_IN_PRELUDE, /* it is loading its built-in Ruby code or RubyGems: no script or -r library has begun */
    RUBY_IN_C,       /* it is setting up the VM */
};

/* main_script.c, after a successful check. The script is the one that the VM was started with, whatever $0 is now: "-e"
 * for code on the command line, and NULL if there is none yet or the main thread is in a fiber. */
char *ruby_main_script(const struct ruby_process *process);
enum ruby_stage ruby_stage_of(const struct ruby_process *process, const char *command_line);

/* Why its allocations cannot be sampled, or counted exactly, with the remedy; or NULL. That can change as it runs. */
const char *ruby_process_allocation_problem(const struct ruby_process *process, bool exact);
