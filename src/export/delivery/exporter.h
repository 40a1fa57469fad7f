/* Gets batches to their destinations, through a spool on disk. Each destination has a thread of its own, and logs its
 * own troubles. Only one thread may make, close and reconfigure it. */
#pragma once

#include "export/delivery/spool.h"

struct exporter_options {
    const char *state_folder;
    uint64_t spool_bytes;
    uint64_t jitter_ns;      /* a new batch waits for a random time up to this before it is uploaded */
    GPtrArray *destinations; /* of struct destination: checked, and each with its own name */
};

struct exporter;

/* Copies the options, locks the state folder, and starts on what an earlier agent left in the spool. */
struct exporter *exporter_new(const struct exporter_options *options, GError **error);

/* Sends what it can until the monotonic deadline, without jitter or backoff, leaves the rest in the spool, and frees
 * it. */
void exporter_close(struct exporter *exporter, uint64_t deadline_ns);

/* With the same state folder. It returns at once, and if it fails nothing has changed. */
bool exporter_reconfigure(struct exporter *exporter, const struct exporter_options *options, GError **error);

struct spool *exporter_spool(const struct exporter *exporter); /* to add batches to, and to count */
