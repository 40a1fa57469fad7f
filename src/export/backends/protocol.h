/* How a backend wants its uploads, and what its answers mean. A protocol reads no clock, and knows no socket. */
#pragma once

#include "export/batch.h"
#include "export/destination.h"
#include "export/outcome.h"

#define UPLOAD_ID_TEXT_BYTES 37

/* How much of a batch has been sent. */
struct progress {
    uint32_t payload;
    uint32_t part; /* 0, unless the protocol has sent some of what starts at that payload; the spool stores it */
};

/* Something in a request that the backend takes or refuses on its own. */
struct upload_part {
    char id[UPLOAD_ID_TEXT_BYTES];
    uint32_t payload; /* it is made from `count` payloads, from this one */
    uint32_t count;
};

/* A batch on its way to a destination, a request at a time. */
struct upload {
    const struct destination *destination;
    const GPtrArray *batch;
    size_t limit;      /* for a body, in bytes */
    GHashTable *taken; /* the ids of parts that were taken out of a failed request; they are not sent again */
    bool *refused;     /* for each payload */
    void *kept;        /* the protocol's, between requests */

    struct progress from; /* the present request */
    struct progress to;
    GPtrArray *headers; /* "Name: value" */
    GBytes *body;       /* NULL if there is nothing to send for these payloads */
    GArray *parts;      /* empty if it stands or falls whole */
};

/* Borrows all three. `taken` is a set that frees its strings. */
struct upload upload_for(const struct destination *destination, const GPtrArray *batch, GHashTable *taken);
void upload_reset_limit(struct upload *upload);
void upload_clear(struct upload *upload);

typedef struct upload Upload;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Upload, upload_clear)

/* Makes the next request. A profile is thinned to fit the limit, as far as that can be done with its totals kept. If it
 * fails, `to` is past the payloads that could not be read. */
bool upload_encode(struct upload *upload, struct progress from, GError **error);

/* Corrects the outcome that HTTP's own rules gave. Gives the backend's message, or NULL if the body is to stand for it.
 */
char *upload_read_answer(struct upload *upload, GBytes *answer, struct outcome *outcome);

/* Marks the payloads of the present request, but for those of which every part was taken. */
void upload_give_up(struct upload *upload);

void upload_add_header(struct upload *upload, const char *name, const char *value); /* nothing for a NULL value */

/* To be added to the destination's URL, unless that ends with it already. */
const char *upload_path(const struct destination *destination);

struct protocol {
    const char *path;
    size_t max_upload_bytes; /* by default */
    /* `payload` is the one at `from`. A request that holds more or less than that moves `to`. */
    bool (*encode)(struct upload *upload, const struct payload *payload, GError **error);
    char *(*read_answer)(struct upload *upload, GBytes *answer, struct outcome *outcome); /* may be NULL */
    GDestroyNotify free_kept;
};

extern const struct protocol DATADOG_PROTOCOL;
extern const struct protocol PYROSCOPE_PROTOCOL;
extern const struct protocol OTLP_PROTOCOL;
