/* The kernel's frames. Their addresses never reach a profile, since they would give away where the kernel lies. */
#pragma once

#include "ruby/symbols/backtrace.h"

struct kernel_names;

struct kernel_names *kernel_names_new(const char *kallsyms_path);
void kernel_names_free(struct kernel_names *names);

bool kernel_names_are_hidden(const struct kernel_names *names); /* then one frame stands for all of a stack's */

/* Puts them above the leaf. `addresses` are leaf first; `waiting` says that they were taken in the scheduler's hook. */
void kernel_add_frames(struct kernel_names *names, struct backtrace *backtrace, const uint64_t *addresses,
                       uint32_t count, bool waiting);

/* The same from the text of /proc/PID/stack. If that lists none, one frame stands for them. */
void kernel_add_listed_frames(struct kernel_names *names, struct backtrace *backtrace, const char *text);
