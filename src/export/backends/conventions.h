/* What Pyroscope and OTLP have in common: the names that pprof's own profiles gave to sample types, and ids. */
#pragma once

#include "export/batch.h"
#include "profile/profile.h"

#define UPLOAD_ID_BYTES 16
#define SPAN_ID_DIGITS 16

struct conventional_type {
    const char *ours;
    const char *name;
    const char *unit;
};

/* Sample types that are measured together. */
struct family {
    const char *name; /* Pyroscope's */
    const char *period_name;
    const char *period_unit;
    struct conventional_type types[5]; /* up to one with no name */
};

enum family_kind {
    FAMILY_CPU,
    FAMILY_WALL,
    FAMILY_MEMORY,
    FAMILY_KINDS
};

extern const struct family FAMILIES[FAMILY_KINDS];

int64_t family_period(const struct family *family, const struct profile *profile); /* 0 if it has no fixed one */

/* A UUID that is the same each time that this part of this parcel is sent, so a backend can tell a repeat. */
void upload_id(const struct parcel *parcel, const char *part, uint8_t id[UPLOAD_ID_BYTES]);

void span_id_text(int64_t id, char text[SPAN_ID_DIGITS + 1]);
