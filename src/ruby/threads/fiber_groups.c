#include "ruby/threads/fiber_groups.h"

static void clear_group(gpointer group)
{
    g_free(((struct fiber_group *)group)->first);
}

static gint larger_first(gconstpointer one, gconstpointer other)
{
    return (gint)((const struct fiber_group *)other)->count - (gint)((const struct fiber_group *)one)->count;
}

static GByteArray *identity_of(const struct thread_snapshot *fiber)
{
    const struct trace_facts *trace = &fiber->trace;
    const uint64_t words[] = {fiber->address, fiber->wait.descriptor_mode, trace->request.endpoint_key,
                              trace->frames.request.endpoint_key};
    GByteArray *bytes = g_byte_array_new();
    g_byte_array_append(bytes, (const guint8 *)words, sizeof(words));
    g_byte_array_append(bytes, (const guint8 *)trace->frames.keys, sizeof(trace->frames.keys));
    g_byte_array_append(bytes, (const guint8 *)&fiber->peer, sizeof(fiber->peer));
    return g_byte_array_append(bytes, (const guint8 *)fiber->keys, fiber->key_count * (guint)sizeof(uint64_t));
}

GArray *fiber_groups_take(struct thread_reader *reader)
{
    GArray *groups = g_array_new(FALSE, FALSE, sizeof(struct fiber_group));
    g_array_set_clear_func(groups, clear_group);
    g_autoptr(GHashTable) places =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    struct fiber_pool *pool = thread_reader_fiber_pool(reader);

    for (uint32_t slot = 0, slots = fiber_pool_slots(pool); slot < slots; slot++) {
        g_autofree struct thread_snapshot *fiber =
            thread_reader_take_fiber(reader, fiber_pool_look(pool, slot).address);
        if (!fiber)
            continue;
        g_autoptr(GBytes) identity = g_byte_array_free_to_bytes(identity_of(fiber));
        gpointer place;
        if (!g_hash_table_lookup_extended(places, identity, NULL, &place)) {
            place = GUINT_TO_POINTER(groups->len);
            g_hash_table_insert(places, g_steal_pointer(&identity), place);
            g_array_append_vals(groups, &(struct fiber_group){.first = g_steal_pointer(&fiber)}, 1);
        }
        g_array_index(groups, struct fiber_group, GPOINTER_TO_UINT(place)).count++;
    }
    g_array_sort(groups, larger_first);
    return groups;
}
