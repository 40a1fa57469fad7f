/* Instance variables and fiber-locals, by name. A search keeps its place in the walk's `names`. */
#pragma once

#include "walk/objects/known_names.h"

enum {
    MAX_NAMES = 256 /* searched in one object or table; a tracer's objects have about 40 */
};

/* The value, or 0 if it has none or it cannot be read. */
uint64_t walk_ivar(walk_ref ref, uint64_t object, uint32_t word);

/* generic.c: what the table of generic ivars holds for an object, or 0. */
uint64_t walk_generic_ivars(walk_ref ref, uint64_t object);

/* Starts a search of the names in an rb_id_table. */
int walk_open_id_table(walk_ref ref, uint64_t table);

#define NO_MORE_NAMES UINT64_MAX

/* Gives the serial number of the next name, 0 for an empty place, or NO_MORE_NAMES, as it does after a fault. Leaves
 * the name's value in names.value. */
uint64_t walk_next_name(walk_ref ref);
