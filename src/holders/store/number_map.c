#include "holders/store/number_map.h"

#include <string.h>

enum {
    FIRST_PLACES = 64
};

static struct number_map map_of(struct read_budget *budget, size_t places)
{
    struct number_map map = {.entries = VECTOR_OF(struct number_entry, budget)};
    vector_add(&map.entries, places);
    return map;
}

struct number_map number_map_new(struct read_budget *budget)
{
    return map_of(budget, FIRST_PLACES);
}

static void grow(struct number_map *map)
{
    struct number_map larger = map_of(map->entries.budget, 2 * map->entries.length);
    for (size_t place = 0; place < map->entries.length; place++) {
        const struct number_entry *entry = &VECTOR_AT(map->entries, struct number_entry, place);
        if (entry->number)
            *number_map_place(&larger, entry->key) = *entry;
    }
    vector_clear(&map->entries);
    map->entries = larger.entries;
}

void number_map_set(struct number_map *map, uint64_t key, uint32_t number)
{
    struct number_entry *entry = number_map_place(map, key);
    map->count += !entry->number;
    *entry = (struct number_entry){key, number};
    if (2 * map->count > map->entries.length)
        grow(map);
}

void number_map_empty(struct number_map *map)
{
    if (map->count > 0)
        memset(map->entries.items, 0, map->entries.length * sizeof(struct number_entry));
    map->count = 0;
}

void number_map_clear(struct number_map *map)
{
    vector_clear(&map->entries);
}
