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
    [FAMILY_WALL] = {"wall", "wall", "nanoseconds", {{TYPE_WALL_TIME, "wall", "nanoseconds"}}},
    [FAMILY_MEMORY] = {"memory",
                       "space",
                       "bytes",
                       {{TYPE_ALLOCATIONS, "alloc_objects", "count"},
                        {TYPE_ALLOCATED_BYTES, "alloc_space", "bytes"},
                        {TYPE_LIVE_OBJECTS, "inuse_objects", "count"},
                        {TYPE_LIVE_BYTES, "inuse_space", "bytes"}}},
};

int64_t family_period(const struct family *family, const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    return strcmp(profile_string(profile, header->period_type.unit), family->period_unit) == 0 ? header->period : 0;
}

void upload_id(const struct parcel *parcel, const char *part, uint8_t id[UPLOAD_ID_BYTES])
{
    g_autofree char *name =
        g_strdup_printf("%s %" PRId64 " %s", parcel_tag(parcel, TAG_RUNTIME_ID), parcel->start_ns, part);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)name, -1);
    uint8_t digest[32];
    gsize length = sizeof(digest);
    g_checksum_get_digest(checksum, digest, &length);
    memcpy(id, digest, UPLOAD_ID_BYTES);
    id[6] = (uint8_t)((id[6] & 0x0f) | 0x80); /* version 8, which is for such uses, and the usual variant */
    id[8] = (uint8_t)((id[8] & 0x3f) | 0x80);
}

void span_id_text(int64_t id, char text[SPAN_ID_DIGITS + 1])
{
    g_snprintf(text, SPAN_ID_DIGITS + 1, "%016" PRIx64, (uint64_t)id);
}
