/* Keeping a destination's secrets out of the log, when a server or libcurl repeats them. */
#pragma once

#include "export/destination.h"

/* The start of the bytes as one short line of text. The destination's secrets and its proxy's are starred out, whole or
 * in part, in each form in which they are sent. */
char *secrets_excerpt(const struct destination *destination, const char *bytes, size_t length);
