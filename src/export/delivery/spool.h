/* The batches that some destination has yet to get, and a cursor for each destination. Any thread may call these. */
#pragma once

#include "export/delivery/exporter.h"
#include "export/delivery/spool_files.h"

struct spool;
struct cursor;

struct spool *spool_open(const char *state_folder, uint64_t max_bytes, GError **error);
void spool_close(struct spool *spool); /* retires its cursors, and unlocks the folder */

void spool_resize(struct spool *spool, uint64_t max_bytes);
void spool_add(struct spool *spool, const struct batch *batch);
uint64_t spool_bytes(struct spool *spool); /* on disk */

/* Says who reads from now on. `cursors` has a place for each destination, with the cursor that it keeps, or with NULL,
 * which is replaced by a new one for the caller to release. All others are retired: they find nothing more to send. */
void spool_assign(struct spool *spool, const GPtrArray *destinations, struct cursor **cursors);

void cursor_release(struct cursor *cursor); /* also after the spool is closed */

/* Whether a batch is waiting, and since what monotonic time: 0 for one that an earlier agent left. */
bool cursor_peek(struct cursor *cursor, uint64_t *added_ns);

/* Gives the next batch and the place in it, or NULL if there is none or it was damaged. Until it is put back, it can
 * be sent on even if the spool drops it. False if the agent is short of descriptors or memory for now. */
bool cursor_take(struct cursor *cursor, struct batch **taken, struct position *position);
void cursor_put_back(struct cursor *cursor, struct batch *batch); /* frees it */

/* Moves within the batch that was taken, and adds to the counts. */
void cursor_advance(struct cursor *cursor, struct position position, const struct delivery_counts *more);

struct delivery_counts cursor_counts(struct cursor *cursor);
