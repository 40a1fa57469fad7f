#include "util/interner.h"

#include <string.h>

struct entry {
    const void *bytes; /* for a stored entry, past this struct and its value */
    size_t length;
    guint hash;
    uint32_t id;
};

struct interner {
    GHashTable *set;
    GPtrArray *entries; /* by id; owns them */
    size_t value_size;
};

/* A word at a time: stacks are hundreds of bytes long, and one is hashed for every sample. */
static guint hash_bytes(const uint8_t *bytes, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        /* Of a fixed size, it is one load and no call. */
        if (length - at >= sizeof(word))
            memcpy(&word, bytes + at, sizeof(word));
        else
            memcpy(&word, bytes + at, length - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return (guint)hash;
}

static guint entry_hash(gconstpointer entry)
{
    return ((const struct entry *)entry)->hash;
}

static gboolean entry_equal(gconstpointer left, gconstpointer right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return a->length == b->length && (a->length == 0 || memcmp(a->bytes, b->bytes, a->length) == 0);
}

struct interner *interner_new(void)
{
    return interner_new_map(0);
}

struct interner *interner_new_map(size_t value_size)
{
    struct interner *interner = g_new(struct interner, 1);
    interner->value_size = (value_size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    interner->set = g_hash_table_new(entry_hash, entry_equal);
    interner->entries = g_ptr_array_new_with_free_func(g_free);
    return interner;
}

void interner_free(struct interner *interner)
{
    if (!interner)
        return;
    g_hash_table_unref(interner->set);
    g_ptr_array_unref(interner->entries);
    g_free(interner);
}

uint32_t interner_add(struct interner *interner, const void *bytes, size_t length)
{
    struct entry sought = {.bytes = bytes, .length = length, .hash = hash_bytes(bytes, length)};
    const struct entry *found = g_hash_table_lookup(interner->set, &sought);
    if (found)
        return found->id;

    struct entry *entry = g_malloc0(sizeof(*entry) + interner->value_size + length + 1);
    char *copy = (char *)(entry + 1) + interner->value_size;
    *entry = sought;
    entry->bytes = copy;
    if (length > 0)
        memcpy(copy, bytes, length);
    entry->id = interner->entries->len;
    g_ptr_array_add(interner->entries, entry);
    g_hash_table_add(interner->set, entry);
    return entry->id;
}

uint32_t interner_add_text(struct interner *interner, const char *text)
{
    return interner_add(interner, text, strlen(text));
}

uint32_t interner_count(const struct interner *interner)
{
    return interner->entries->len;
}

const void *interner_get(const struct interner *interner, uint32_t id, size_t *length)
{
    const struct entry *entry = g_ptr_array_index(interner->entries, id);
    if (length)
        *length = entry->length;
    return entry->bytes;
}

void *interner_value(const struct interner *interner, uint32_t id)
{
    return (struct entry *)g_ptr_array_index(interner->entries, id) + 1;
}

void *interner_value_for(struct interner *interner, const void *bytes, size_t length)
{
    return interner_value(interner, interner_add(interner, bytes, length));
}
