/* The compression that profilers put around pprof. */
#pragma once

#include "util/errors.h"

#define ASK_FOR_ANOTHER "; copy or record it again" /* ends the error of a damaged file */

/* Gzip and zstd are told by their first bytes, and anything else is given back as it is. It fails, without filling
 * memory, on data that inflates past `limit`. */
GBytes *decompress(GBytes *bytes, size_t limit, GError **error);

/* Both favour speed, since the agent compresses every profile for every destination. */
GBytes *compress_gzip(GBytes *bytes);
GBytes *compress_zstd(GBytes *bytes);
