/* What the thread of each sample is doing, by its state and by the frames that it is under. */
#pragma once

#include "profile/analysis/findings/stack_reader.h"
#include "profile/analysis/sampling_error.h"
#include "util/errors.h"

/* Each sample has one. A set of them is their union. */
enum activity {
    ACTIVITY_RUNNING = 1 << 0,
    ACTIVITY_RAISING = 1 << 1,
    ACTIVITY_GC = 1 << 2,
    ACTIVITY_GVL_QUEUE = 1 << 3,
    ACTIVITY_CPU_QUEUE = 1 << 4,
    ACTIVITY_DATABASE = 1 << 5,
    ACTIVITY_POOL = 1 << 6,
    ACTIVITY_NETWORK = 1 << 7,
    ACTIVITY_SLEEP = 1 << 8,
    ACTIVITY_LOCK = 1 << 9,
    ACTIVITY_DISK = 1 << 10,
    ACTIVITY_OTHER_WAIT = 1 << 11,
    ACTIVITY_IDLE = 1 << 12,

    ACTIVITY_ON_CPU = ACTIVITY_RUNNING | ACTIVITY_RAISING | ACTIVITY_GC,
    ACTIVITY_ANY = ACTIVITY_IDLE - 1, /* but idle */
};

const char *activity_name(enum activity activity);

/* A set as its names, with commas between them. "busy" is ACTIVITY_ANY. */
char *activities_text(enum activity activities);
bool activities_parse(const char *text, enum activity *activities, GError **error);

struct sample_activity {
    enum activity activity;
    struct stack_facts stack;
    struct sampled_sum wall; /* 0 if the sample has no state */
    struct sampled_sum cpu;  /* in a profile without CPU time, the wall time on a CPU */
};

/* One for each sample, by its number. */
struct sample_activity *activities_of(const struct profile *profile);

/* These two take the profile, and give another in its place. */
struct profile *activities_keep(struct profile *profile, enum activity activities);
struct profile *activities_as_label(struct profile *profile);
