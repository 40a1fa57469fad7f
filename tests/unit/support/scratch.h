/* A folder of a test's own, on a disk that it can fill, and the agent's log while it runs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* For a suite's `init` and `fini`. The folder is the current one in between. */
void scratch_enter(void);
void scratch_leave(void);

/* A write that would take the files in the folder over this fails with ENOSPC. */
void scratch_set_capacity(uint64_t bytes);

/* The paths of the files below a folder, from it, sorted and joined by spaces. */
char *scratch_list(const char *folder);
uint64_t scratch_bytes(const char *folder);
uint64_t scratch_space(const char *path); /* of disk, as du counts it */

void scratch_write(const char *path, const char *bytes, size_t length); /* makes its folders */
GBytes *scratch_read(const char *path);

uint32_t times_logged(const char *part);
