/* The destination that is a folder: a pprof file for each payload, within limits of size and age. */
#pragma once

#include "export/batch.h"
#include "export/destination.h"
#include "export/outcome.h"

struct folder;

struct folder *folder_new(const struct destination *destination, GError **error); /* makes it if it is missing */
void folder_free(struct folder *folder);

struct outcome folder_write(struct folder *folder, const struct payload *payload);

/* Deletes what is over the limits at this time since the epoch. */
void folder_tidy(struct folder *folder, uint64_t now_ns);
