/* The compression that profilers put around pprof. */
#pragma once

#include "util/errors.h"

#define ASK_FOR_ANOTHER "; copy or record it again" /* ends the error of a damaged file */

/* Gzip and zstd are told by their first bytes, and anything else is given back as it is. It fails, without filling
 * memory, on data that inflates past `limit`. */
GBytes *decompress(GBytes *bytes, size_t limit, GError **error);

enum gzip_level {
    GZIP_FASTEST = 1,
    GZIP_USUAL = 6,
};

/* Compresses data that comes in pieces. */
struct gzip *gzip_new(enum gzip_level level);
void gzip_add(struct gzip *gzip, const void *data, size_t size);
GBytes *gzip_finish(struct gzip *gzip); /* frees it */

/* Both favour speed, since the agent compresses every profile for every destination. */
GBytes *compress_gzip(GBytes *bytes);
GBytes *compress_zstd(GBytes *bytes);
