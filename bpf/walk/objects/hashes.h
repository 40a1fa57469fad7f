/* Hashes. A small one is an array of pairs, and a large one an st_table. */
#pragma once

#include "walk/reading.h"

/* Finds the entries, for the walk's `hash`, and gives whether they are a table's. What is no Hash has none. */
int walk_open_hash(walk_ref ref, uint64_t hash);

/* The address of a key of the open hash, whose value is in the next word. It may have been deleted. */
WALK_INLINE uint64_t key_address(const struct walk *walk, uint64_t index)
{
    return walk->hash.entries + index * walk->hash.entry_size + walk->hash.key_offset;
}

/* The value under a String with this word, or under a Symbol with its complement; 0 if there is none. Whoever starts
 * on a sample clears hash.question and hash.learnt first. */
uint64_t walk_hash_value(walk_ref ref, uint64_t hash, uint64_t word);
