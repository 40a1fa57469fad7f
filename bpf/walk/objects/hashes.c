/* See hashes.h. Ruby hashes a key with a secret of the process, but an st_table keeps each key's hash. So once a key
 * has been found by its text, its hash is remembered, and from then on it is found without reading any key. */
#include "walk/objects/hashes.h"

#include "walk/frame_cache.h"
#include "walk/objects/known_names.h"
#include "walk/objects/tables.h"

enum {
    PAIR_BYTES = 2 * WORD,
    SMALL_PAIRS = 8,
    CHUNK_ENTRIES = 32,
    MAX_CHUNKS = 8,     /* from the newest entry back */
    MAX_NEW_KEYS = 96,  /* read in one search */
    MORE_KEYS = 1,      /* which is the Integer 0, and has no word */
    RELEARN_SHIFT = 32, /* the cache may have lost a hash, so keys are read again every 2^32 ns */
    CACHED_HASH = 0x68617368,
    CACHED_KEY = 0x6b657973,
};

WALK_INLINE bool open_hash(struct walk *walk, uint64_t hash)
{
    const struct ruby_layout *layout = &walk->build.layout;
    struct hash_search *search = &walk->hash;
    search->count = 0;
    if (!is_pointer(hash) || !read_slot(walk, hash, walk->body_copy))
        return false;
    uint64_t flags = body_word(walk, 0);
    if (!has_type(layout, flags, layout->type_hash))
        return false;
    uint64_t table = layout_has(layout->hash_table) ? body_word(walk, layout->hash_table) : hash + layout->hash_size;
    if (RARELY(!(flags & layout->hash_is_large))) {
        search->entries = table + layout->hash_small_pairs;
        search->count = (flags & layout->hash_small_bound_mask) >> (layout->hash_small_bound_shift % 64);
        search->entry_size = PAIR_BYTES;
        search->key_offset = 0;
        return false;
    }
    load_table(walk, table);
    search->entries = table_word(walk, layout->table_entries);
    search->count = table_word(walk, layout->table_bound);
    search->entry_size = layout->table_entry_size;
    search->key_offset = layout->table_entry_key;
    return true;
}

WALK_STEP int walk_open_hash(walk_ref ref, uint64_t hash)
{
    return open_hash(step_walk(ref), hash);
}

/* Copies a chunk of entries into body_copy, counting from the newest, and gives how many it has. */
WALK_INLINE uint32_t load_entries(struct walk *walk, uint32_t chunk)
{
    const struct hash_search *search = &walk->hash;
    uint64_t size = walk->build.layout.table_entry_size;
    uint64_t passed = (uint64_t)chunk * CHUNK_ENTRIES;
    if (chunk >= MAX_CHUNKS || passed >= search->count)
        return 0;
    uint64_t count = search->count - passed < CHUNK_ENTRIES ? search->count - passed : CHUNK_ENTRIES;
    uint64_t first = search->entries + (search->count - passed - count) * size;
    return read_at_most(walk, first, walk->body_copy, count * size, WALK_STRUCT_BYTES) ? (uint32_t)count : 0;
}

WALK_INLINE uint64_t entry_word(const struct walk *walk, uint32_t index, uint32_t offset)
{
    return body_word(walk, index * walk->build.layout.table_entry_size + offset);
}

WALK_LOCAL_STEP uint64_t walk_value_in_chunk(walk_ref ref, uint32_t chunk, uint64_t hash)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint32_t index = load_entries(walk, chunk);
    for (uint32_t step = 0; step < CHUNK_ENTRIES && index-- > 0; step++)
        if (entry_word(walk, index, layout->table_entry_hash) == hash)
            return entry_word(walk, index, layout->table_entry_value);
    return 0;
}

WALK_LOCAL_STEP uint64_t walk_value_by_hash(walk_ref ref, uint32_t first_chunk, uint64_t hash)
{
    struct walk *walk = step_walk(ref);
    uint64_t value = 0;
    for (uint32_t chunk = 0; chunk < MAX_CHUNKS && hash && !value; chunk++)
        if (chunk >= first_chunk && (uint64_t)chunk * CHUNK_ENTRIES < walk->hash.count)
            value = walk_value_in_chunk(ref, chunk, hash);
    return value;
}

WALK_INLINE uint64_t lately_key(const struct walk *walk)
{
    return mix(mix(walk->salt, CACHED_KEY), walk->sample.time_ns >> RELEARN_SHIFT);
}

/* Of all the loaded entries. */
WALK_LOCAL_STEP uint64_t walk_chunk_key(walk_ref ref, uint32_t count)
{
    struct walk *walk = step_walk(ref);
    uint64_t key = ~lately_key(walk);
    for (uint32_t index = 0; index < CHUNK_ENTRIES && index < count; index++)
        key = mix(key, entry_word(walk, index, walk->build.layout.table_entry_hash));
    return key;
}

/* Passes a loaded entry, and gives its key unless that has been read lately. */
WALK_LOCAL_STEP uint64_t walk_pass_entry(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct hash_search *search = &walk->hash;
    search->key_hash = entry_word(walk, --search->left, layout->table_entry_hash);
    uint64_t key = mix(lately_key(walk), search->key_hash);
    if (search->key_hash == DELETED_ENTRY_HASH || find_hot(walk, key))
        return 0;
    walk_make_hot(ref, key, walk->vm.old_epoch, 0);
    return entry_word(walk, search->left, layout->table_entry_key);
}

/* Gives a key that is yet to be read, MORE_KEYS at the end of a chunk, or 0 at the end of all. */
WALK_LOCAL_STEP uint64_t walk_next_new_key(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct hash_search *search = &walk->hash;
    if (!search->left) {
        search->left = load_entries(walk, search->chunk++);
        if (!search->left)
            return 0;
        search->chunk_key = walk_chunk_key(ref, search->left);
        if (find_hot(walk, search->chunk_key)) {
            search->left = 0;
            return MORE_KEYS;
        }
    }
    uint64_t key = 0;
    for (uint32_t step = 0; step < CHUNK_ENTRIES && search->left && !key; step++)
        key = walk_pass_entry(ref);
    if (!search->left)
        walk_make_hot(ref, search->chunk_key, walk->vm.old_epoch, 0);
    return key ? key : MORE_KEYS;
}

WALK_INLINE uint64_t cached_hash_key(const struct walk *walk, uint64_t word)
{
    return mix(mix(walk->salt, CACHED_HASH), word);
}

WALK_LOCAL_STEP int walk_note_key(walk_ref ref, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    return walk_remember(ref, cached_hash_key(walk, word), walk->hash.key_hash);
}

/* The keys of garbage may be gone, so they are not read for a late name. */
WALK_INLINE uint64_t search_table(walk_ref ref, struct walk *walk, uint64_t word)
{
    struct hash_search *search = &walk->hash;
    uint64_t known = recall_near(ref, walk, cached_hash_key(walk, word));
    uint64_t value = known ? walk_value_in_chunk(ref, 0, known) : 0;
    if (USUALLY(value))
        return value;
    value = walk_value_by_hash(ref, 1, known);
    if (value || walk->labels.pass.late || search->learnt == search->entries)
        return value;
    search->learnt = search->entries;
    search->chunk = search->left = 0;
    for (uint32_t step = 0; step < MAX_NEW_KEYS; step++) {
        uint64_t key = walk_next_new_key(ref);
        if (!key)
            break;
        if (key != MORE_KEYS)
            walk_note_key(ref, walk_word_of_key(ref, key));
    }
    uint64_t learnt = walk_recall(ref, cached_hash_key(walk, word));
    return learnt == known ? 0 : walk_value_by_hash(ref, 0, learnt);
}

WALK_INLINE uint64_t search_pairs(walk_ref ref, struct walk *walk, uint64_t word)
{
    const struct hash_search *search = &walk->hash;
    read_at_most(walk, search->entries, walk->body_copy, search->count * PAIR_BYTES, SMALL_PAIRS * PAIR_BYTES);
    for (uint32_t index = 0; index < SMALL_PAIRS && index < search->count; index++)
        if (walk_word_of_key(ref, body_word(walk, index * PAIR_BYTES)) == word)
            return body_word(walk, index * PAIR_BYTES + WORD);
    return 0;
}

/* The paths of one value often begin alike, so the last answer is kept. */
WALK_STEP uint64_t walk_hash_value(walk_ref ref, uint64_t hash, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    struct hash_search *search = &walk->hash;
    if (search->question != mix(hash, word))
        search->answer = open_hash(walk, hash) ? search_table(ref, walk, word) : search_pairs(ref, walk, word);
    search->question = mix(hash, word);
    return search->answer;
}
