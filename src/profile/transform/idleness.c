#include "profile/transform/idleness.h"

#include "profile/labels.h"

#include <string.h>

struct idleness {
    GHashTable *endpoints; /* a pid that has requests → the set of their endpoints */
};

struct idleness *idleness_new(void)
{
    struct idleness *idleness = g_new(struct idleness, 1);
    idleness->endpoints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    return idleness;
}

void idleness_free(struct idleness *idleness)
{
    if (!idleness)
        return;
    g_hash_table_unref(idleness->endpoints);
    g_free(idleness);
}

bool sample_is_in_request(const struct profile *profile, const struct sample *sample)
{
    const struct label *root = profile_find_label(profile, sample, LABEL_ROOT_SPAN_ID);
    return (root && (root->number || root->text)) || profile_find_label(profile, sample, LABEL_REQUEST_MS) ||
           profile_find_label(profile, sample, LABEL_REQUEST_ID);
}

void idleness_add(struct idleness *idleness, const struct profile *profile)
{
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (!sample_is_in_request(profile, &sample))
            continue;
        char digits[LABEL_DIGITS];
        const char *pid = profile_find_text(profile, &sample, LABEL_PID, digits);
        GHashTable *endpoints = g_hash_table_lookup(idleness->endpoints, pid);
        if (!endpoints) {
            endpoints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
            g_hash_table_insert(idleness->endpoints, g_strdup(pid), endpoints);
        }
        const char *endpoint = profile_find_text(profile, &sample, LABEL_ENDPOINT, digits);
        if (endpoint[0] && !g_hash_table_contains(endpoints, endpoint))
            g_hash_table_add(endpoints, g_strdup(endpoint));
    }
}

bool idleness_has_requests(const struct idleness *idleness, const struct profile *profile, const struct sample *sample)
{
    return g_hash_table_contains(idleness->endpoints,
                                 profile_find_text(profile, sample, LABEL_PID, (char[LABEL_DIGITS]){0}));
}

bool sample_is_idle(const struct idleness *idleness, const struct profile *profile, const struct sample *sample)
{
    char digits[LABEL_DIGITS];
    GHashTable *endpoints =
        g_hash_table_lookup(idleness->endpoints, profile_find_text(profile, sample, LABEL_PID, digits));
    const char *state = profile_find_text(profile, sample, LABEL_STATE, digits);
    if (!endpoints)
        return strcmp(state, STATE_TEXT_SLEEPING) == 0 || strcmp(state, STATE_TEXT_WAITING) == 0;
    /* A profile that has no room for more ids leaves a request its endpoint alone. */
    return state[0] && !state_is_runnable(state) && !sample_is_in_request(profile, sample) &&
           !g_hash_table_contains(endpoints, profile_find_text(profile, sample, LABEL_ENDPOINT, digits));
}
