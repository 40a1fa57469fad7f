#include "sample/labels/endpoints.h"

#include <glib.h>

enum {
    GENERATION_REQUESTS = 200 * 1000 /* more than a profile has room for */
};

struct endpoints {
    GHashTable *newer; /* key → an interned GRefString */
    GHashTable *older;
};

static void release_endpoint(gpointer endpoint)
{
    g_ref_string_release(endpoint);
}

static GHashTable *new_generation(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, release_endpoint);
}

struct endpoints *endpoints_new(void)
{
    struct endpoints *endpoints = g_new(struct endpoints, 1);
    *endpoints = (struct endpoints){new_generation(), new_generation()};
    return endpoints;
}

void endpoints_free(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    g_hash_table_unref(endpoints->newer);
    g_hash_table_unref(endpoints->older);
    g_free(endpoints);
}

const char *endpoints_note(struct endpoints *endpoints, uint32_t pid, uint64_t root_span_id, const char *endpoint)
{
    /* Span ids are random, but a forked child goes on with its parent's. */
    gpointer key = GSIZE_TO_POINTER(root_span_id ^ (uint64_t)pid << 32);
    const char *known = g_hash_table_lookup(endpoints->newer, key);
    if (known && (!endpoint || g_str_equal(known, endpoint)))
        return known;
    if (!endpoint)
        endpoint = g_hash_table_lookup(endpoints->older, key);
    if (!endpoint)
        return NULL;

    char *kept = g_ref_string_new_intern(endpoint);
    if (g_hash_table_size(endpoints->newer) >= GENERATION_REQUESTS)
        endpoints_age(endpoints);
    g_hash_table_insert(endpoints->newer, key, kept);
    return kept;
}

void endpoints_age(struct endpoints *endpoints)
{
    g_hash_table_unref(endpoints->older);
    endpoints->older = endpoints->newer;
    endpoints->newer = new_generation();
}
