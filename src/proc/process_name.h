/* The name of a process in a profile: its program, its script or its role, and never an argument. */
#pragma once

#include <stddef.h>

/* "ruby job.rb", "rake" or "ruby -e", from the bytes of /proc/PID/cmdline, which a NUL must follow. NULL if they are
 * not a Ruby interpreter's own arguments: a title has overwritten them, or another program embeds Ruby. */
char *process_name_of_arguments(const char *bytes, size_t length);

/* The same from the VM's main script, for when the arguments are gone. Bundler's title says what it has loaded. */
char *process_name_of_script(const char *script, const char *title);

/* "puma: cluster worker" and the like, or NULL for a title that is not known. It is a constant, so it holds no text of
 * the title's. */
const char *process_role_of(const char *title);
