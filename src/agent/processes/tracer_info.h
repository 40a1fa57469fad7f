/* What Datadog's tracers publish about themselves: a map in MessagePack, in a memfd named datadog-tracer-info-*. A
 * tracer makes a new one when it is configured and after a fork, and closes it as it shuts down. */
#pragma once

#include "util/json.h"

#include <sys/types.h>

/* Where it was found. All zeros if it was not. */
struct tracer_info_place {
    int descriptor;
    ino_t inode;
};

/* Searches the process's first 1,024 descriptors. Gives the entries whose values are strings, or NULL. */
json_t *tracer_info_find(pid_t pid, struct tracer_info_place *place);

bool tracer_info_is_at(pid_t pid, const struct tracer_info_place *place);

json_t *tracer_info_parse(const uint8_t *bytes, size_t length); /* NULL unless it is a whole map */
