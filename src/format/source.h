/* The text of a line of source, from the files as they are now. */
#pragma once

#include <stdint.h>

/* Trimmed and cut short, or NULL. With a `folder`, the longest tail of the path that is found under it comes first. */
char *source_line(const char *path, int32_t line, const char *folder);
