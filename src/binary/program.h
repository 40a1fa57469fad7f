/* What a command would load, found without running it. */
#pragma once

#include "sandbox/sandbox.h"

/* The real paths of the program that `name` finds on the PATH, and of the libraries that it links directly whose
 * names contain "ruby". It looks where the dynamic linker usually does, so a library elsewhere is left out, as is
 * whatever cannot be opened in `root`. */
GPtrArray *program_ruby_files(struct sandbox *sandbox, const char *name, const struct target_root *root);
