#include "profile/transform/latencies.h"

#include "profile/labels.h"
#include "util/clock.h"

#include <string.h>

/* What a duration is kept for, with the labels that tell one from another. */
enum subject {
    OF_REQUEST,
    OF_TRACE,
    OF_TRACED_THREAD,
    SUBJECTS
};

static const char *const KEY_LABELS[SUBJECTS][4] = {
    [OF_REQUEST] = {LABEL_REQUEST_ID},
    [OF_TRACE] = {LABEL_ROOT_SPAN_ID, LABEL_PID},
    [OF_TRACED_THREAD] = {LABEL_ROOT_SPAN_ID, LABEL_PID, LABEL_THREAD_ID},
};

/* NULL if the sample is in no such thing. */
static int64_t *duration_of(struct interner *latencies, const struct profile *profile, const struct sample *sample,
                            enum subject subject)
{
    if (!profile_find_label(profile, sample, KEY_LABELS[subject][0]))
        return NULL;
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t index = 0; KEY_LABELS[subject][index]; index++) {
        char digits[LABEL_DIGITS];
        const char *text = profile_find_text(profile, sample, KEY_LABELS[subject][index], digits);
        if (index == 0 && (!text[0] || strcmp(text, "0") == 0))
            return NULL;
        g_string_append_c(g_string_append(key, text), '\0');
    }
    return interner_value_for(latencies, key->str, key->len);
}

/* The least that the label allows, since it is rounded up. 0 without one. */
static int64_t measured_ns(const struct profile *profile, const struct sample *sample)
{
    const struct label *label = profile_find_label(profile, sample, LABEL_REQUEST_MS);
    int64_t ms = label ? MIN(label->number, INT64_MAX / (int64_t)MILLISECOND_NS) : 0;
    return ms > 0 ? (ms - 1) * (int64_t)MILLISECOND_NS + 1 : 0;
}

/* Adds the sample to its thread's wall time in its trace, and gives that. */
static int64_t summed_ns(struct interner *latencies, const struct profile *profile, const struct sample *sample,
                         int wall)
{
    int64_t *sum_ns = duration_of(latencies, profile, sample, OF_TRACED_THREAD);
    return sum_ns ? *sum_ns = CLAMP(*sum_ns + sample->values[wall], 0, (int64_t)PROFILE_MAX_TOTAL - 1) : 0;
}

void latencies_add(struct interner *latencies, const struct profile *profile)
{
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    for (uint32_t number = 0; wall >= 0 && number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        int64_t so_far_ns = profile_find_label(profile, &sample, LABEL_REQUEST_ID)
                                ? measured_ns(profile, &sample)
                                : summed_ns(latencies, profile, &sample, wall);
        for (enum subject subject = OF_REQUEST; subject <= OF_TRACE; subject++) {
            int64_t *duration_ns = duration_of(latencies, profile, &sample, subject);
            if (duration_ns)
                *duration_ns = MAX(*duration_ns, so_far_ns);
        }
    }
}

int64_t latency_of(struct interner *latencies, const struct profile *profile, const struct sample *sample)
{
    int64_t longest_ns = 0;
    for (enum subject subject = OF_REQUEST; subject <= OF_TRACE; subject++) {
        const int64_t *duration_ns = duration_of(latencies, profile, sample, subject);
        longest_ns = MAX(longest_ns, duration_ns ? *duration_ns : 0);
    }
    return longest_ns;
}
