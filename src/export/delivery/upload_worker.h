/* The thread that takes batches from the spool to one destination. */
#pragma once

#include "export/delivery/spool.h"

struct upload_worker;

struct upload_worker *upload_worker_new(const struct destination *destination, GError **error); /* copies it */

/* Gives up any upload, and returns at once. */
void upload_worker_cancel(struct upload_worker *worker);

/* Cancels it, and waits for its thread until the monotonic deadline. After that, the thread cleans up by itself. */
void upload_worker_free(struct upload_worker *worker, uint64_t deadline_ns);

const struct destination *upload_worker_destination(const struct upload_worker *worker);
struct cursor *upload_worker_cursor(const struct upload_worker *worker); /* NULL until it is given one */

/* Sets it going, or ends its backoff. It takes the cursor, which is the same each time. */
void upload_worker_start(struct upload_worker *worker, struct cursor *cursor, uint64_t jitter_ns);
void upload_worker_wake(struct upload_worker *worker); /* for a new batch */

/* From now on it does not wait, and it ends when all is sent or an attempt fails. */
void upload_worker_flush(struct upload_worker *worker);
void upload_worker_wait(struct upload_worker *worker, uint64_t deadline_ns); /* for it to end */
