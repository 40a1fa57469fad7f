/* What Pyroscope and OTLP have in common: the sample types of Go's pprof profiles, names for our tags, and ids. */
#pragma once

#include "export/batch.h"
#include "profile/profile.h"

#define UPLOAD_ID_BYTES 16
#define SPAN_ID_FORMAT "%016" G_GINT64_MODIFIER "x"
#define OTLP_PID "process.pid"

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
    struct conventional_type types[6]; /* up to one with no name */
};

enum family_kind {
    FAMILY_CPU,
    FAMILY_WALL,
    FAMILY_MEMORY,
    FAMILY_KINDS
};

extern const struct family FAMILIES[FAMILY_KINDS];

/* 1 if it has no fixed one. Pyroscope names an OTLP profile by its period's type, and takes a period of 0 for none. */
int64_t family_period(const struct family *family, const struct profile *profile);

enum convention {
    CONVENTION_PYROSCOPE,
    CONVENTION_OTLP,
};

/* Gives the agent's own tags under the convention's names. The user's go into the object `others`. */
json_t *conventional_tags(const struct payload *payload, enum convention convention, json_t *others);

/* A UUID that is the same each time that this part of this payload is sent, so a backend can tell a repeat. */
void upload_id(const struct payload *payload, const char *part, uint8_t id[UPLOAD_ID_BYTES]);
