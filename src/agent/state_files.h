/* Folders in the state folder that keep only their newest files. */
#pragma once

#include <stddef.h>

/* The path of such a folder; NULL if `state_folder` is, or if it is refused. */
char *state_files_folder(const char *state_folder, const char *name);

/* `name` starts with a time. A failure is logged. */
void state_files_keep(const char *folder, const char *name, const void *bytes, size_t length);
