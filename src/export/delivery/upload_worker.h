/* The thread that takes batches from the spool to one destination. */
#pragma once

#include "export/delivery/spool.h"

struct upload_worker;

/* Copies the destination. It does nothing until it is resumed, and its cursor is among the spool's. */
struct upload_worker *upload_worker_new(struct spool *spool, const struct destination *destination, GError **error);

/* Stops it at once, and waits for its thread until the monotonic deadline. After that the thread frees it. */
void upload_worker_free(struct upload_worker *worker, uint64_t deadline_ns);

const struct destination *upload_worker_destination(const struct upload_worker *worker);
struct cursor *upload_worker_cursor(const struct upload_worker *worker);

void upload_worker_resume(struct upload_worker *worker, uint64_t jitter_ns); /* which also ends a back-off */

/* From now on it does not wait, and it ends when all is sent or an attempt fails. */
void upload_worker_flush(struct upload_worker *worker);

/* Lets it go on until the monotonic deadline at most, and then gives up any upload. */
void upload_worker_stop(struct upload_worker *worker, uint64_t deadline_ns);
