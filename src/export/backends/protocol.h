/* How a backend wants its uploads. A protocol only encodes: it reads no clock, and knows no socket and no retry. */
#pragma once

#include "export/batch.h"
#include "export/destination.h"

/* The requests for a group: a run of a batch's payloads that are encoded together. */
struct upload {
    const struct destination *destination;
    const GPtrArray *batch;
    size_t limit; /* for a body, in bytes */

    uint32_t first; /* the group */
    uint32_t count;
    GPtrArray *headers; /* "Name: value", for every request */
    GPtrArray *bodies;  /* of GBytes, one for each request; there may be none */
};

/* Borrows both. Until it is encoded, its group is one payload with no request. */
struct upload upload_for(const struct destination *destination, const GPtrArray *batch);
void upload_reset(struct upload *upload); /* to the destination's limit, and to be encoded again */
void upload_clear(struct upload *upload);

typedef struct upload Upload;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Upload, upload_clear)

/* Encodes the group that starts at `first`. Each body is thinned to fit the limit, as far as that can be done with its
 * totals kept. Their number and order do not depend on the limit, so the spool can count those that were sent. */
bool upload_encode(struct upload *upload, uint32_t first, GError **error);

void upload_add_header(struct upload *upload, const char *name, const char *value); /* nothing for a NULL value */

/* To be added to the destination's URL, unless that ends with it already. */
const char *upload_path(const struct destination *destination);

struct protocol {
    const char *path;
    size_t max_upload_bytes; /* by default */
    /* `payload` is the group's first. One that takes more raises the upload's count, even if it then fails. */
    bool (*encode)(struct upload *upload, const struct payload *payload, GError **error);
};

extern const struct protocol DATADOG_PROTOCOL;
extern const struct protocol PYROSCOPE_PROTOCOL;
extern const struct protocol OTLP_PROTOCOL;
