/* Source code, from the files as they are now, read with the rights of the user behind sudo. */
#pragma once

#include <stdint.h>

/* A whole file, or NULL. With a `folder`, the longest tail of the path that is found under it comes first. */
char *source_text(const char *path, const char *folder);

char *source_line(const char *path, int32_t line, const char *folder); /* trimmed and cut short, or NULL */
