/* How a backend wants its uploads. A protocol only encodes: it reads no clock, and knows no socket and no retry. */
#pragma once

#include "export/batch.h"
#include "export/destination.h"

struct request {
    GPtrArray *headers; /* "Name: value", with the content type and the tenant, but no token or password */
    GBytes *body;
};

/* Takes the body, and adds the content type and any tenant. */
struct request *request_for(const struct destination *destination, const char *content_type, GBytes *body);
void request_add_header(struct request *request, const char *name, const char *value);

GPtrArray *requests_new(void); /* an array that frees its requests */

/* A run of a batch's parcels that are encoded together. */
struct parcel_group {
    struct parcel *const *parcels;
    size_t count;
};

size_t group_of_one(struct parcel_group rest); /* for a protocol that sends each parcel alone */

struct protocol {
    /* Added to the destination's URL, unless that ends with it already. */
    const char *(*path)(const struct destination *destination);
    size_t max_upload_bytes; /* by default */

    /* How many of these, at least one, make the next group. */
    size_t (*group_size)(struct parcel_group rest);

    /* Gives the group's requests, which may be none, each thinned to fit `limit` as far as that can be done with its
     * totals kept. Their number and order do not depend on the limit, so the spool can count those that were sent. */
    GPtrArray *(*encode)(const struct destination *destination, struct parcel_group group, size_t limit,
                         GError **error);
};

extern const struct protocol DATADOG_PROTOCOL;
extern const struct protocol PYROSCOPE_PROTOCOL;
extern const struct protocol OTLP_PROTOCOL;
