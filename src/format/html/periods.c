#include "format/html/periods.h"

void periods_as_labels(struct profile *profile, uint32_t *room)
{
    struct profile_header header = *profile_get_header(profile);
    bool fits = profile_sample_count(profile) < *room;
    *room = fits ? *room - profile_sample_count(profile) : 0;
    if (!fits || header.start_ns <= 0)
        return;
    profile_label_all(profile, profile_number_label(profile, LABEL_PERIOD_START, header.start_ns));
    profile_label_all(profile, profile_number_label(profile, LABEL_PERIOD_END, header.start_ns + header.duration_ns));
}
