/* pprof: the format in which profiles are stored, and the only one that is read. */
#pragma once

#include "profile/profile.h"
#include "util/errors.h"

/* The limits on what is read. */
#define PPROF_MAX_BYTES (UINT64_C(1) << 30) /* inflated */
#define PPROF_SPARE_BYTES (UINT64_C(64) << 20)
#define PPROF_MAX_DEPTH 65536

GBytes *pprof_encode(const struct profile *profile); /* gzipped */
GBytes *pprof_encode_plain(const struct profile *profile);

/* Gzipped, in zstd or plain. Inlined calls become frames, and a location with no name is named by its address. */
struct profile *pprof_decode(GBytes *bytes, GError **error);

/* The same for a file from anywhere, which must not fill memory by being small and repetitive. It may unfold to 1,024
 * bytes for each of its own, and what it needs beyond that is taken from `spare_bytes`. */
struct profile *pprof_decode_file(GBytes *bytes, uint64_t *spare_bytes, GError **error);
