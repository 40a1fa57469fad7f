/* The script that a VM was started with. Setting $0 does not change it. */
#pragma once

#include "ruby/process.h"

/* After a successful check. "-e" for code on the command line; NULL if there is none yet, or while the main thread is
 * in a fiber. */
char *ruby_main_script(const struct ruby_process *process);
