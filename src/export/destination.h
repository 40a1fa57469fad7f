/* One place that the agent's profiles go to, as the user set it up. */
#pragma once

#include "util/clock.h"
#include "util/errors.h"

#define DATADOG_INTAKE_PATH "/api/v2/profile" /* for an upload with an API key, which bypasses Datadog's agent */

/* Pyroscope puts a profile's whole value at its start, and Grafana divides what stands in each step by this. */
#define PYROSCOPE_STEP_NS (15 * SECOND_NS)

enum destination_kind {
    DESTINATION_FOLDER,
    DESTINATION_DATADOG,
    DESTINATION_PYROSCOPE,
    DESTINATION_OTLP,
    DESTINATION_KINDS
};

/* It owns its strings. All but the first two may be NULL, and a number that is 0 stands for the default. */
struct destination {
    enum destination_kind kind;
    char *name;    /* unique, and safe in a file name or a label; the spool knows the destination by it */
    char *address; /* a folder, or a URL: http, https or, for Datadog, unix. A URL may hold a password. */

    /* Secrets, already read. They and the passwords in URLs appear in no log, error or file. */
    char *api_key; /* Datadog's: the upload is then agentless */
    char *token;   /* a bearer token */
    char *username;
    char *password;

    char *tenant;
    char *ca_file;
    char *proxy;
    uint64_t timeout_ns;
    uint64_t max_upload_bytes;

    uint64_t max_bytes; /* these two are a folder's */
    uint64_t max_age_ns;
};

struct destination *destination_copy(const struct destination *destination);
bool destination_equal(const struct destination *one, const struct destination *other);
void destination_free(struct destination *destination);

typedef struct destination Destination;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Destination, destination_free)

/* Whether its address, proxy and CA file could be used. It makes no file and no connection. */
bool destination_check(const struct destination *destination, GError **error);

char *destination_describe(const struct destination *destination); /* its address, without any password */
