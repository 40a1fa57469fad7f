/* From 64-bit keys to numbers above 0, quick enough to be asked once for each reference in a heap. */
#pragma once

#include "holders/store/vector.h"

struct number_entry {
    uint64_t key;
    uint32_t number; /* 0 for an empty place */
};

struct number_map {
    struct vector entries; /* a power of two of them, at most half in use */
    size_t count;
};

struct number_map number_map_new(struct read_budget *budget);
void number_map_set(struct number_map *map, uint64_t key, uint32_t number);
void number_map_empty(struct number_map *map);
void number_map_clear(struct number_map *map); /* frees its memory */

static inline struct number_entry *number_map_place(const struct number_map *map, uint64_t key)
{
    struct number_entry *entries = map->entries.items;
    size_t mask = map->entries.length - 1;
    size_t place = (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> 32 & mask;
    while (entries[place].number && entries[place].key != key)
        place = (place + 1) & mask;
    return &entries[place];
}

/* 0 if it has none. */
static inline uint32_t number_map_get(const struct number_map *map, uint64_t key)
{
    return number_map_place(map, key)->number;
}
