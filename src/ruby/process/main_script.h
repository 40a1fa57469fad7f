/* The script that a VM was started with, which setting $0 does not change, and whether it has got that far. */
#pragma once

#include "ruby/process/process.h"

/* After a successful check. "-e" for code on the command line; NULL if there is none yet, or while the main thread is
 * in a fiber. */
char *ruby_main_script(const struct ruby_process *process);

enum ruby_stage {
    RUBY_IN_PROGRAM, /* or it cannot be told */
    RUBY_IN_PRELUDE, /* it is loading its built-in Ruby code or RubyGems: no script or -r library has begun */
    RUBY_IN_C,       /* it is setting up the VM */
};

/* After a successful check. */
enum ruby_stage ruby_stage_of(const struct ruby_process *process, const char *command_line);
