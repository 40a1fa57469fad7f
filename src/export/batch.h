/* One period's profiles, a parcel for each process: what the agent spools and ships. */
#pragma once

#include "util/json.h"

/* The tags that the agent itself sets, by Datadog's names. Those of the first group are always there. */
#define TAG_SERVICE "service"
#define TAG_HOST "host"
#define TAG_RUNTIME_ID "runtime-id" /* a UUID for one process */
#define TAG_PROCESS_ID "process_id"
#define TAG_RUNTIME_VERSION "runtime_version"
#define TAG_RUNTIME_PLATFORM "runtime_platform"

#define TAG_ENV "env"
#define TAG_VERSION "version"
#define TAG_CONTAINER_ID "container_id"
#define TAG_CONTAINER_NAME "container_name"
#define TAG_NAMESPACE "kube_namespace"
#define TAG_POD "pod_name"
#define TAG_POD_UID "pod_uid"

struct parcel {
    /* An object of strings, the user's among them. None is empty, or holds a comma or a control character, but they
     * come from targets: any other UTF-8 may be there, "../" too. */
    json_t *tags;
    /* An array of {"kind": "library" or "standard library", "name", "version", "paths": [...]}, for the code in its
     * stacks. It may be empty. */
    json_t *libraries;
    uint32_t sequence; /* from 0, for each runtime id */
    int64_t start_ns;  /* since the epoch */
    int64_t end_ns;
    GBytes *pprof; /* gzipped */
};

struct batch {
    GPtrArray *parcels; /* those with the same service and container are next to each other */
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);

typedef struct batch Batch;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

void batch_add(struct batch *batch, const struct parcel *parcel); /* takes its references */

const char *parcel_tag(const struct parcel *parcel, const char *key); /* NULL if it has none */
