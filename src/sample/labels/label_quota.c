#include "sample/labels/label_quota.h"

#include <glib.h>

enum {
    PLACES_PER_HALVING = 256,
    FIRST_ODDS = 64, /* so that a short-lived process seldom gets in with only its last few samples */
};

struct label_quota {
    GHashTable *kept;
    uint32_t free_places;
    uint64_t refusals; /* since one was last granted */
};

struct label_quota *label_quota_new(uint32_t free_places)
{
    struct label_quota *quota = g_new(struct label_quota, 1);
    *quota = (struct label_quota){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), free_places, 0};
    return quota;
}

void label_quota_free(struct label_quota *quota)
{
    if (!quota)
        return;
    g_hash_table_unref(quota->kept);
    g_free(quota);
}

bool label_quota_has_place(struct label_quota *quota, const char *value)
{
    return g_hash_table_contains(quota->kept, value) ||
           (g_hash_table_size(quota->kept) < quota->free_places && g_hash_table_add(quota->kept, g_strdup(value)));
}

bool label_quota_request(struct label_quota *quota, const char *value)
{
    if (label_quota_has_place(quota, value))
        return true;
    uint32_t halvings = (g_hash_table_size(quota->kept) - quota->free_places) / PLACES_PER_HALVING;
    if (++quota->refusals < (uint64_t)FIRST_ODDS << halvings)
        return false;
    quota->refusals = 0;
    return g_hash_table_add(quota->kept, g_strdup(value));
}
