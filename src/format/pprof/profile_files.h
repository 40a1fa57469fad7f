/* Finding and reading the profiles that the user names. */
#pragma once

#include "profile/profile.h"
#include "util/errors.h"

enum folder_depth {
    FOLDER_ALONE,
    FOLDER_AND_BELOW, /* but not in hidden folders, nor through links to folders */
};

/* Adds `path`, or if it is a folder the profiles in it, in the order of their paths. The array frees its strings. */
bool profile_files_find(const char *path, enum folder_depth depth, GPtrArray *files, GError **error);

/* "-" is stdin, and an error names the file. `spare_bytes` is as for pprof_decode_file. */
struct profile *profile_file_read(const char *path, uint64_t *spare_bytes, GError **error);
