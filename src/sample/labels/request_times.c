#include "sample/labels/request_times.h"

#include "util/clock.h"

#include <glib.h>

enum {
    GENERATION_REQUESTS = 300 * 1000 /* as many as a profile has room for */
};

struct seen {
    uint64_t first_ns;
    uint64_t last_ns;
};

struct request_times {
    GHashTable *newer; /* of struct seen */
    GHashTable *older;
};

static GHashTable *new_generation(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct request_times *request_times_new(void)
{
    return g_memdup2(&(struct request_times){new_generation(), new_generation()}, sizeof(struct request_times));
}

void request_times_free(struct request_times *times)
{
    g_hash_table_unref(times->newer);
    g_hash_table_unref(times->older);
    g_free(times);
}

static struct seen *find(struct request_times *times, uint64_t number)
{
    gpointer key = GSIZE_TO_POINTER(number);
    gpointer seen = g_hash_table_lookup(times->newer, key);
    if (!seen && g_hash_table_steal_extended(times->older, key, NULL, &seen))
        g_hash_table_insert(times->newer, key, seen);
    return seen;
}

void request_times_extend(struct request_times *times, uint64_t number, uint64_t first_ns, uint64_t last_ns)
{
    if (!times || !number)
        return;
    struct seen *seen = find(times, number);
    if (seen) {
        *seen = (struct seen){MIN(seen->first_ns, first_ns), MAX(seen->last_ns, last_ns)};
        return;
    }
    if (g_hash_table_size(times->newer) >= GENERATION_REQUESTS)
        request_times_age(times);
    g_hash_table_insert(times->newer, GSIZE_TO_POINTER(number),
                        g_memdup2(&(struct seen){first_ns, last_ns}, sizeof(struct seen)));
}

uint64_t request_times_ms(struct request_times *times, uint64_t number)
{
    const struct seen *seen = find(times, number);
    return seen ? MAX(1, (seen->last_ns - seen->first_ns + MILLISECOND_NS - 1) / MILLISECOND_NS) : 0;
}

void request_times_age(struct request_times *times)
{
    g_hash_table_unref(times->older);
    times->older = times->newer;
    times->newer = new_generation();
}
