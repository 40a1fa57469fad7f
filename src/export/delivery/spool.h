/* The batches that some destination has yet to get, and a cursor for each destination. Any thread may call these. */
#pragma once

#include "export/batch.h"
#include "export/delivery/spool_files.h"

/* Since the start. A profile is a payload. */
struct delivery_counts {
    char destination[64]; /* its name */
    uint64_t sent;
    uint64_t sent_bytes;
    uint64_t failed_attempts;
    uint64_t refused; /* for good, by the backend */
    uint64_t dropped; /* from a full spool or disk, or from a damaged file */
    uint64_t waiting;
    int64_t last_success_ns; /* since the epoch; 0 if there has been none */
};

struct spool;
struct cursor;

struct spool *spool_open(const char *state_folder, uint64_t max_bytes, GError **error);
void spool_close(struct spool *spool); /* retires its cursors, and unlocks the folder */

void spool_resize(struct spool *spool, uint64_t max_bytes);
void spool_add(struct spool *spool, const GPtrArray *batch); /* it waits for the disk, and never for a destination */
uint64_t spool_bytes(struct spool *spool);                   /* on disk */
GArray *spool_counts(struct spool *spool);                   /* of struct delivery_counts, one for each cursor */

/* It finds nothing to send until it is assigned. From then on `wakeups` gets a token for each new batch. */
struct cursor *cursor_new(struct spool *spool, const struct destination *destination, GAsyncQueue *wakeups);
void cursor_release(struct cursor *cursor); /* also after the spool is closed */

/* Says which cursors read from now on. All others are retired: they find nothing more to send. */
void spool_assign(struct spool *spool, const GPtrArray *cursors);

/* Whether a batch is waiting, and since what monotonic time: 0 for one that an earlier agent left. */
bool cursor_peek(struct cursor *cursor, uint64_t *added_ns);

/* Gives a copy of the next batch and the place in it, or NULL if there is none or it was damaged. Until it is put back,
 * it can be sent on even if the spool drops it. False if the agent is short of descriptors or memory for now. */
bool cursor_take(struct cursor *cursor, GPtrArray **taken, struct position *position);
void cursor_put_back(struct cursor *cursor);

/* Moves within the batch that was taken, and adds to the counts. */
void cursor_advance(struct cursor *cursor, struct position position, const struct delivery_counts *more);
