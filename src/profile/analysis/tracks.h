/* A profile's samples by thread, in the order of their times. */
#pragma once

#include "profile/profile.h"

#define NO_TIME INT64_MAX

struct track_sample {
    uint32_t number;
    int64_t end_ns; /* since the epoch, and within PROFILE_MAX_TOTAL; or NO_TIME, and then it comes last */
};

/* A text that the profile does not give is empty. The names are the thread's latest. */
struct track {
    char *pid;
    char *process_name;
    char *thread_id;
    char *thread_name;
    GArray *samples; /* of struct track_sample */
};

/* Of struct track, in the order in which the profile first has them. */
GArray *tracks_of(const struct profile *profile);

bool tracks_have_times(const struct profile *profile, uint32_t type); /* some sample of that type has one */
const char *track_title(const struct track *track);                   /* of its thread; never empty */
