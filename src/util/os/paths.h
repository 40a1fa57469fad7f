/* Paths through folders that other users may change. A name that the user gave is resolved once, and from then on it is
 * opened without following any link, so that a link which is planted later leads nowhere. */
#pragma once

#include "util/errors.h"

#include <sys/stat.h>

/* The path without symbolic links, even if its end does not exist yet. It is relative if it can be, since the folders
 * above the current one may be closed. Links in /proc stay, since their text does not say where they lead.
 *
 * Another user's link in a folder that everyone may write to is refused. Root also refuses a link that another user
 * owns or can move, unless it leads into a folder of that user. The error is only the reason, for the caller to prefix.
 */
char *path_resolve(const char *name, GError **error);

/* An O_PATH descriptor of a resolved folder, or -1 and errno. Missing folders are made, unless `new_mode` is 0. */
int folder_open_resolved(const char *path, mode_t new_mode);

bool folder_is_in_proc(int folder);

/* Whether it is another user's, in a folder that everyone may write to. */
bool file_may_be_planted(const struct stat *file, const struct stat *folder);
