/* Where a recording's profiles go: one file, or a folder with a file for each period or run. */
#pragma once

#include "export/files/output.h"
#include "profile/profile.h"

struct sink;

enum sink_kind {
    SINK_FILE,
    SINK_PERIODS,
    SINK_RUNS,
};

/* `path` may be NULL, for a name made from the time. A folder is made if it is missing. `owner` is as for
 * output_open. */
struct sink *sink_open(const char *path, enum sink_kind kind, const struct credentials *owner, GError **error);
void sink_free(struct sink *sink);

const struct output *sink_file(const struct sink *sink); /* NULL for a folder */
const char *sink_readable(const struct sink *sink);      /* its path, if `report` can read that; else NULL */
char *sink_describe(const struct sink *sink);            /* what has been written, in words */

/* A profile that cannot be written where it should goes to the temporary folder, and the error says where. */
bool sink_write(struct sink *sink, const struct profile *profile, GError **error);

/* The same for a run, and gives its path. One that is not complete gets a name that is not read with its folder. */
char *sink_write_run(struct sink *sink, const struct profile *profile, uint32_t number, bool complete, GError **error);
