/* A container's profiles as Pyroscope's series. The server must keep each set of labels, so workers that differ only in
 * their ids are added up, and few labels are sent. */
#pragma once

#include "export/backends/conventions.h"

#define SERIES_STATE "state"

/* One family of types, from the processes that have one set of labels. */
struct series {
    json_t *labels;
    const struct payload *first;
    const struct family *family;
    struct profile *profile;
    uint32_t slices; /* how many profiles it is sent as */
};

/* How many payloads from `first` on are of its service and container. */
uint32_t series_group_size(const GPtrArray *batch, uint32_t first);

/* Of struct series, none empty. A stored cursor counts them, so their order is fixed. */
GArray *series_of_group(const GPtrArray *batch, uint32_t first, GError **error);

/* One of its slices, which are of equal length. Each has an equal share of what was spent, and the last has the memory
 * that was held. */
struct profile *series_slice(const struct series *series, uint32_t slice);

char *series_label_value(const char *text); /* cut to the server's limit, between two characters */
