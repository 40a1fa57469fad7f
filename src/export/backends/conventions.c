#include "export/backends/conventions.h"

#include "profile/labels.h"

#include <inttypes.h>
#include <string.h>

/* Pyroscope refuses a type with a hyphen in its name, by either protocol. */
const struct family FAMILIES[FAMILY_KINDS] = {
    [FAMILY_CPU] = {"process_cpu",
                    "cpu",
                    "nanoseconds",
                    {{TYPE_CPU_TIME, "cpu", "nanoseconds"}, {TYPE_CPU_SAMPLES, "samples", "count"}}},
    [FAMILY_WALL] = {"wall",
                     "wall",
                     "nanoseconds",
                     {{TYPE_WALL_TIME, "wall", "nanoseconds"}, {TYPE_WAIT_COUNT, "wait_count", "count"}}},
    [FAMILY_MEMORY] = {"memory",
                       "space",
                       "bytes",
                       {{TYPE_ALLOCATIONS, "alloc_objects", "count"},
                        {TYPE_ALLOCATED_BYTES, "alloc_space", "bytes"},
                        {TYPE_LIVE_OBJECTS, "inuse_objects", "count"},
                        {TYPE_LIVE_BYTES, "inuse_space", "bytes"},
                        {TYPE_RSS_GROWTH, "rss_growth", "bytes"}}},
};

/* OTLP's are OpenTelemetry's semantic conventions. Pyroscope gets none that would make a series for each process. */
static const struct {
    const char *ours;
    const char *names[2]; /* by enum convention; NULL if it is not sent */
} TAGS[] = {
    {TAG_SERVICE, {"service_name", "service.name"}},
    {TAG_ENV, {"env", "deployment.environment.name"}},
    {TAG_VERSION, {"version", "service.version"}},
    {TAG_HOST, {"host", "host.name"}},
    {TAG_NAMESPACE, {"namespace", "k8s.namespace.name"}},
    {TAG_POD, {"pod", "k8s.pod.name"}},
    {TAG_CONTAINER_NAME, {"container", "container.name"}},
    {TAG_CONTAINER_ID, {"container_id", "container.id"}},
    {TAG_RUNTIME_VERSION, {"runtime_version", "process.runtime.version"}},
    {TAG_RUNTIME_ID, {NULL, "service.instance.id"}},
    {TAG_PROCESS_ID, {NULL, OTLP_PID}},
    {TAG_POD_UID, {NULL, "k8s.pod.uid"}},
    {TAG_RUNTIME_PLATFORM, {NULL, "ruby.platform"}},
};

json_t *conventional_tags(const struct payload *payload, enum convention convention, json_t *others)
{
    json_t *tags = json_object();
    json_object_update(others, payload->tags);
    for (size_t index = 0; index < G_N_ELEMENTS(TAGS); index++) {
        /* Jansson sets nothing for a NULL name or value. */
        json_object_set(tags, TAGS[index].names[convention], json_object_get(payload->tags, TAGS[index].ours));
        json_object_del(others, TAGS[index].ours);
    }
    return tags;
}

int64_t family_period(const struct family *family, const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    bool same_unit = strcmp(profile_string(profile, header->period_type.unit), family->period_unit) == 0;
    return same_unit ? MAX(header->period, 1) : 1;
}

void upload_id(const struct payload *payload, const char *part, uint8_t id[UPLOAD_ID_BYTES])
{
    g_autofree char *name =
        g_strdup_printf("%s %" PRId64 " %s", payload_tag(payload, TAG_RUNTIME_ID), payload->start_ns, part);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)name, -1);
    uint8_t digest[32];
    gsize length = sizeof(digest);
    g_checksum_get_digest(checksum, digest, &length);
    memcpy(id, digest, UPLOAD_ID_BYTES);
    id[6] = (uint8_t)((id[6] & 0x0f) | 0x80); /* version 8, which is for such uses, and the usual variant */
    id[8] = (uint8_t)((id[8] & 0x3f) | 0x80);
}
