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

/* What the name of a profile's file says. */
struct folder_name {
    int64_t start_ns; /* rounded down to a millisecond */
    uint64_t process; /* its pid, and the start of its runtime id */
    uint64_t sequence;
};

bool folder_read_name(const char *path, struct folder_name *name); /* false if it is not such a file */
char *folder_for_service(const char *service);                     /* the name; `service` is UTF-8, or NULL */
