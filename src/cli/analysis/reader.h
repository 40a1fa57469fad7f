/* Reads profiles in order. An agent's files, which are small and many, are decoded ahead on other threads. */
#pragma once

#include "profile/profile.h"
#include "util/errors.h"

struct reader;

/* Borrows both. `spare_bytes` is as for pprof_decode_file. */
struct reader *reader_new(const GPtrArray *files, uint64_t *spare_bytes);
void reader_free(struct reader *reader);

typedef struct reader Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/* Gives the next profile and its file. At the end the profile is NULL. An agent's file that has been deleted since it
 * was listed is passed over, unless it is the last and none has been read. */
bool reader_next(struct reader *reader, struct profile **profile, const char **file, GError **error);
