/* Which frames are the same function. Every table, graph and comparison takes its rows from here.
 *
 * A function is a name in a file, whatever its line, and the file goes by its portable path. A C method has no file but
 * its extension's. A method that each profile has in one file alone is one function, even if the files differ, so it
 * still matches after a move. Top-level code never matches that of another file, but for `<main>` itself. */
#pragma once

#include "profile/provenance.h"

struct function_info {
    const char *name;
    const char *label; /* to show: the name, with its portable path if it is empty or another function's too */
    const char *file;  /* in full, as in the last profile that has it; "" for a C method of Ruby's */
    int32_t first_line;
    enum provenance provenance;
};

struct function_table;

/* Numbers the functions of these profiles together, from 0. It keeps no reference to them. */
struct function_table *function_table_new(const struct profile *const *profiles, size_t count);
void function_table_free(struct function_table *table);

typedef struct function_table FunctionTable;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionTable, function_table_free)

uint32_t function_table_count(const struct function_table *table);
const struct function_info *function_table_get(const struct function_table *table, uint32_t number);

/* For each location of the profile at that index, the number of its function. */
const uint32_t *function_table_numbers(const struct function_table *table, size_t profile);
