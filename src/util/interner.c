#include "util/interner.h"

#include <stdbool.h>
#include <string.h>

enum {
    FIRST_SLOTS = 16,
    FIRST_CHUNK_BYTES = 512,
    LARGEST_CHUNK_BYTES = 32 * 1024,
    CACHE_LINE_BYTES = 64,
    MOST_PREFETCHED_BYTES = 512, /* of one entry */
};

/* Its value and its bytes follow it. */
struct entry {
    size_t length;
};

/* A profile's tables are cold at each use, so a lookup should touch few cache lines: a miss here touches one, where a
 * GHashTable takes two, and three more to add the entry. */
struct slot {
    uint32_t hash;
    uint32_t number; /* the id plus 1, or 0 if it is free */
};

struct interner {
    struct slot *slots; /* probed in order, and at most half full */
    size_t mask;
    GPtrArray *entries; /* by id */
    GPtrArray *chunks;  /* which hold them */
    char *spare;        /* in the last chunk */
    size_t spare_bytes;
    size_t chunk_bytes;
    size_t value_size;
};

static size_t whole_words(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

static uint64_t fold(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Two words at a time, in chains that do not wait for each other: stacks are hundreds of bytes long, and one is hashed
 * for every sample. The last word may overlap the one before it. */
static uint32_t hash_bytes(const uint8_t *bytes, size_t length)
{
    uint64_t even = length, odd = UINT64_C(0x9e3779b97f4a7c15), last = 0;
    size_t at = 0;
    for (; length - at > 2 * sizeof(last); at += 2 * sizeof(last)) {
        even = fold(even, word_at(bytes + at));
        odd = fold(odd, word_at(bytes + at + sizeof(last)));
    }
    if (length - at > sizeof(last))
        odd = fold(odd, word_at(bytes + at));
    if (length >= sizeof(last))
        last = word_at(bytes + length - sizeof(last));
    else
        for (; at < length; at++)
            last = last << 8 | bytes[at];
    return (uint32_t)(fold(fold(even, last), odd) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

struct interner *interner_new(void)
{
    return interner_new_map(0);
}

struct interner *interner_new_map(size_t value_size)
{
    struct interner *interner = g_new(struct interner, 1);
    *interner = (struct interner){
        .slots = g_new0(struct slot, FIRST_SLOTS),
        .mask = FIRST_SLOTS - 1,
        .entries = g_ptr_array_new(),
        .chunks = g_ptr_array_new_with_free_func(g_free),
        .chunk_bytes = FIRST_CHUNK_BYTES,
        .value_size = whole_words(value_size),
    };
    return interner;
}

void interner_free(struct interner *interner)
{
    if (!interner)
        return;
    g_free(interner->slots);
    g_ptr_array_unref(interner->entries);
    g_ptr_array_unref(interner->chunks);
    g_free(interner);
}

static void double_slots(struct interner *interner)
{
    size_t mask = 2 * interner->mask + 1;
    struct slot *slots = g_new0(struct slot, mask + 1);
    for (const struct slot *slot = interner->slots; slot <= interner->slots + interner->mask; slot++) {
        if (!slot->number)
            continue;
        size_t at = slot->hash & mask;
        while (slots[at].number)
            at = (at + 1) & mask;
        slots[at] = *slot;
    }
    g_free(interner->slots);
    interner->slots = slots;
    interner->mask = mask;
}

/* Zeroed. What is large has a chunk to itself, so that little of any is left over. */
static void *allocate(struct interner *interner, size_t bytes)
{
    if (bytes > interner->spare_bytes) {
        bool apart = bytes > interner->chunk_bytes / 8 && interner->chunk_bytes == LARGEST_CHUNK_BYTES;
        size_t size = apart ? bytes : MAX(bytes, interner->chunk_bytes);
        char *chunk = g_malloc0(size);
        g_ptr_array_add(interner->chunks, chunk);
        if (apart)
            return chunk;
        interner->spare = chunk;
        interner->spare_bytes = size;
        interner->chunk_bytes = MIN(2 * interner->chunk_bytes, LARGEST_CHUNK_BYTES);
    }
    interner->spare += bytes;
    interner->spare_bytes -= bytes;
    return interner->spare - bytes;
}

static char *bytes_of(const struct interner *interner, struct entry *entry)
{
    return (char *)(entry + 1) + interner->value_size;
}

static uint32_t add_hashed(struct interner *interner, const void *bytes, size_t length, uint32_t hash)
{
    size_t at = hash & interner->mask;
    for (; interner->slots[at].number; at = (at + 1) & interner->mask) {
        if (interner->slots[at].hash != hash)
            continue;
        uint32_t id = interner->slots[at].number - 1;
        struct entry *entry = g_ptr_array_index(interner->entries, id);
        if (entry->length == length && (length == 0 || memcmp(bytes_of(interner, entry), bytes, length) == 0))
            return id;
    }

    struct entry *entry = allocate(interner, sizeof(*entry) + interner->value_size + whole_words(length + 1));
    entry->length = length;
    if (length > 0)
        memcpy(bytes_of(interner, entry), bytes, length);
    g_ptr_array_add(interner->entries, entry);
    interner->slots[at] = (struct slot){hash, interner->entries->len};
    if (interner->entries->len > interner->mask / 2)
        double_slots(interner);
    return interner->entries->len - 1;
}

uint32_t interner_add(struct interner *interner, const void *bytes, size_t length)
{
    return add_hashed(interner, bytes, length, hash_bytes(bytes, length));
}

/* A lookup is a chain of three loads. Each link is asked for, for all keys, before the next is needed. */
void interner_add_batch(struct interner *interner, const struct interner_key *keys, size_t count, uint32_t *ids)
{
    uint32_t hashes[INTERNER_BATCH];
    for (size_t index = 0; index < count; index++) {
        hashes[index] = hash_bytes(keys[index].bytes, keys[index].length);
        __builtin_prefetch(&interner->slots[hashes[index] & interner->mask]);
    }
    for (size_t index = 0; index < count; index++) {
        size_t at = hashes[index] & interner->mask;
        while (interner->slots[at].number && interner->slots[at].hash != hashes[index])
            at = (at + 1) & interner->mask;
        ids[index] = interner->slots[at].number;
        if (ids[index])
            __builtin_prefetch(&interner->entries->pdata[ids[index] - 1]);
    }
    for (size_t index = 0; index < count; index++) {
        size_t bytes = MIN(sizeof(struct entry) + keys[index].length, MOST_PREFETCHED_BYTES);
        for (size_t at = 0; ids[index] && at < bytes; at += CACHE_LINE_BYTES)
            __builtin_prefetch((const char *)interner->entries->pdata[ids[index] - 1] + at);
    }
    for (size_t index = 0; index < count; index++)
        ids[index] = add_hashed(interner, keys[index].bytes, keys[index].length, hashes[index]);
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
    struct entry *entry = g_ptr_array_index(interner->entries, id);
    if (length)
        *length = entry->length;
    return bytes_of(interner, entry);
}

void *interner_value(const struct interner *interner, uint32_t id)
{
    return (struct entry *)g_ptr_array_index(interner->entries, id) + 1;
}

void *interner_value_for(struct interner *interner, const void *bytes, size_t length)
{
    return interner_value(interner, interner_add(interner, bytes, length));
}
