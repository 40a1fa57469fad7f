/* Opening and reading files that someone else may have prepared. */
#pragma once

#include "util/errors.h"

#include <dirent.h>
#include <unistd.h>

/* A descriptor that is closed when it goes out of scope: g_auto(descriptor) fd = open(...); */
typedef int descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(descriptor, close, -1)

/* Turns an O_PATH descriptor, whose opening had no effect, into one that can be read or written. */
int file_reopen(int handle, int flags);

/* Opens for reading, but only a regular file: opening a device or a FIFO can act or hang. Gives -1 and errno. */
int file_open_regular(const char *path);
int file_reopen_regular(int handle); /* the same for an O_PATH descriptor */

bool file_is_same(const char *one, const char *other); /* both exist, and have one device and inode */

/* Reads to the end, or to `limit` bytes. NULL, with errno, on failure. */
GString *file_read(int fd, size_t limit);

/* All of a file that the user named, which may be a pipe; one over `limit` bytes is an error. */
GString *file_read_named(const char *path, size_t limit, GError **error);

/* False, with errno, on failure. */
bool file_write_all(int fd, const void *bytes, size_t length);

/* Writes `temporary` and renames it, so that `name` appears whole or not at all. False, with errno, on failure. */
bool file_replace_at(int folder, const char *name, const char *temporary, mode_t mode, const void *bytes,
                     size_t length);

/* Whether `wanted` more can be kept open, and still leave those that it takes to read a process, and to write or send a
 * profile. False, with errno, if not. */
bool descriptors_can_be_kept(unsigned int wanted);

/* What a file of this length takes in that folder, in whole blocks. */
uint64_t disk_space_for(int folder, uint64_t length);

bool disk_is_full(int error_number);

/* It follows no symbolic link. NULL, with errno, on failure. */
DIR *folder_list_at(int parent, const char *name);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)
