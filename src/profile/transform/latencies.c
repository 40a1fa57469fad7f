#include "profile/transform/latencies.h"

#include "profile/labels.h"

#include <string.h>

enum {
    KEY_OF_REQUEST = 2, /* of the labels below */
    KEY_OF_THREAD = 3,
};

static const char *const KEY_LABELS[KEY_OF_THREAD] = {LABEL_ROOT_SPAN_ID, LABEL_PID, LABEL_THREAD_ID};

/* NULL outside any request. */
static int64_t *duration_of(struct interner *latencies, const struct profile *profile, const struct sample *sample,
                            size_t key_length)
{
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t index = 0; index < key_length; index++) {
        char digits[LABEL_DIGITS];
        const char *text = profile_find_text(profile, sample, KEY_LABELS[index], digits);
        if (index == 0 && (!text[0] || strcmp(text, "0") == 0))
            return NULL;
        g_string_append_c(g_string_append(key, text), '\0');
    }
    return interner_value_for(latencies, key->str, key->len);
}

void latencies_add(struct interner *latencies, const struct profile *profile)
{
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    for (uint32_t number = 0; wall >= 0 && number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        int64_t *thread_ns = duration_of(latencies, profile, &sample, KEY_OF_THREAD);
        if (!thread_ns)
            continue;
        int64_t so_far_ns = *thread_ns = CLAMP(*thread_ns + sample.values[wall], 0, (int64_t)PROFILE_MAX_TOTAL - 1);
        int64_t *request_ns = duration_of(latencies, profile, &sample, KEY_OF_REQUEST);
        if (request_ns)
            *request_ns = MAX(*request_ns, so_far_ns);
    }
}

int64_t latency_of(struct interner *latencies, const struct profile *profile, const struct sample *sample)
{
    const int64_t *duration_ns = duration_of(latencies, profile, sample, KEY_OF_REQUEST);
    return duration_ns ? *duration_ns : 0;
}
