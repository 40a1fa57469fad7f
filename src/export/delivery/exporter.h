/* Gets the spool's batches to their destinations. Each has a worker thread, which logs its own troubles. */
#pragma once

#include "export/delivery/spool.h"

struct exporter;

struct exporter *exporter_new(struct spool *spool); /* borrows it; it has no destination yet */

/* Copies the destinations, which are checked and have unique names, and starts on what waits for them. A new batch is
 * uploaded after a random time up to `jitter_ns`. It returns at once, and if it fails nothing has changed. */
bool exporter_configure(struct exporter *exporter, const GPtrArray *destinations, uint64_t jitter_ns, GError **error);

/* Sends what it can until the monotonic deadline, with no jitter or back-off, and frees it. The rest stays spooled. */
void exporter_close(struct exporter *exporter, uint64_t deadline_ns);
