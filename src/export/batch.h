/* A batch is one period's profiles, a payload for each process: what the agent spools and delivers. */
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

struct payload {
    /* An object of strings, the user's among them. None is empty, or holds a comma or a control character, but they
     * come from targets: any other UTF-8 may be there, "../" too. */
    json_t *tags;
    /* An array of {"kind": "library" or "standard library", "name", "version", "paths": [...]}, for the code in its
     * stacks. It may be empty. */
    json_t *libraries;
    uint32_t sequence; /* from 0, for each process */
    int64_t start_ns;  /* since the epoch */
    int64_t end_ns;
    GBytes *pprof;        /* gzipped */
    json_t *datadog_tags; /* like `tags`, for Datadog alone; it may be NULL */
};

static inline const char *payload_tag(const struct payload *payload, const char *key)
{
    return json_text_at(payload->tags, key);
}

/* An array of struct payload, in which those with the same service and container are to be next to each other. */
GPtrArray *batch_new(void);
void batch_add(GPtrArray *batch, const struct payload *payload); /* takes its references */
