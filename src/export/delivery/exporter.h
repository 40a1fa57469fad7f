/* Gets batches to their destinations, through a spool on disk. Each destination has a thread of its own, and logs its
 * own troubles. Any thread may call these, but only one may make, close and reconfigure it. */
#pragma once

#include "export/batch.h"
#include "export/destination.h"

struct exporter_options {
    const char *state_folder;
    uint64_t spool_bytes;
    uint64_t jitter_ns;      /* a new batch waits for a random time up to this before it is uploaded */
    GPtrArray *destinations; /* of struct destination: checked, and each with its own name */
};

/* Since the start. Profiles are counted by the parcel. */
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

struct exporter;

/* Copies the options, locks the state folder, and starts on what an earlier agent left in the spool. */
struct exporter *exporter_new(const struct exporter_options *options, GError **error);

/* Sends what it can until the monotonic deadline, without jitter or backoff, leaves the rest in the spool, and frees
 * it. */
void exporter_close(struct exporter *exporter, uint64_t deadline_ns);

/* With the same state folder. It returns at once, and if it fails nothing has changed. */
bool exporter_reconfigure(struct exporter *exporter, const struct exporter_options *options, GError **error);

/* It waits for the disk, and never for a destination. */
void exporter_add(struct exporter *exporter, const struct batch *batch);

GArray *exporter_counts(struct exporter *exporter); /* of struct delivery_counts */
uint64_t exporter_spool_bytes(struct exporter *exporter);
