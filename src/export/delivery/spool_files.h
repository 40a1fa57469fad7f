/* The spool's folder: what its files are called, and what is in them. `folder` is its descriptor. */
#pragma once

#include "export/destination.h"

/* What a destination is to be sent next. */
struct position {
    uint64_t batch;   /* this one, or the first after it that is left */
    uint32_t payload; /* these two are a struct progress */
    uint32_t request;
};

struct stored_batch {
    uint64_t number;
    uint32_t payloads; /* it is in the name, so that they can be counted even if the file is damaged */
    uint64_t bytes;    /* that it takes, on disk or in memory */
};

struct stored_cursor {
    char name[64];
    enum destination_kind kind;
    struct position position;
};

/* Makes the folder if it is missing, and locks it until the descriptor is closed. Gives -1 on failure. */
int spool_files_open(const char *path, GError **error);

/* Fills the two arrays, the batches in order. A damaged cursor is at the very start. */
void spool_files_list(int folder, GArray *batches, GArray *cursors);

/* These three fail with errno. */
bool spool_files_write_batch(int folder, const struct stored_batch *batch, GBytes *bytes);
GBytes *spool_files_read_batch(int folder, const struct stored_batch *batch);
bool spool_files_write_cursor(int folder, const struct stored_cursor *cursor);

void spool_files_remove_batch(int folder, const struct stored_batch *batch);
void spool_files_remove_cursor(int folder, const struct stored_cursor *cursor);
