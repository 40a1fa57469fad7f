/* Opening a file that a target names, such as its debug file, with no more reach than the target has. */
#pragma once

#include <sys/types.h>

#define DEBUG_FOLDER "/usr/lib/debug"

/* `open` gives a descriptor for reading, or -1 and errno. It takes only regular files that `user` may read. It resolves
 * a path as if `folder` were "/", and failing that, one below DEBUG_FOLDER in the profiler's own. */
struct target_root {
    int (*open)(const struct target_root *root, const char *path);
    char folder[256];
    uid_t user;
};

struct target_root target_root_at(const char *folder, uid_t user);
struct target_root target_root_of(pid_t pid, uid_t user);

/* An O_PATH descriptor for `path` under `folder`, or -1 and errno. `resolve` has further flags of openat2(2). */
int path_handle_in_root(const char *folder, const char *path, unsigned int resolve);
