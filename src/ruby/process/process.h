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
