/* Keeping a destination's secrets out of the log, when a server or libcurl repeats them. */
#pragma once

#include "export/destination.h"

/* Its own and its proxy's, in the forms in which they are sent. */
GPtrArray *secrets_of(const struct destination *destination);

/* The start of the bytes as one short line of text, with whole secrets and pieces of them starred out. */
char *secrets_excerpt(const GPtrArray *secrets, const char *bytes, size_t length);
