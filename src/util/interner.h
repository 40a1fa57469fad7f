/* Gives each distinct run of bytes a number, counting from 0, and keeps one copy of it. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct interner;

struct interner *interner_new(void);
void interner_free(struct interner *interner);

typedef struct interner Interner;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Interner, interner_free)

uint32_t interner_add(struct interner *interner, const void *bytes, size_t length);
uint32_t interner_add_text(struct interner *interner, const char *text);
uint32_t interner_count(const struct interner *interner);

enum {
    INTERNER_BATCH = 32
};

struct interner_key {
    const void *bytes;
    size_t length;
};

/* As interner_add for each in turn, of at most INTERNER_BATCH, but with their misses of the CPU's cache overlapping. */
void interner_add_batch(struct interner *interner, const struct interner_key *keys, size_t count, uint32_t *ids);

/* The copy, which is aligned for any integer, has a NUL after it, and lives as long as the interner. */
const void *interner_get(const struct interner *interner, uint32_t id, size_t *length);

/* As a map in order of insertion: each key also has a value of that size, which starts as zeros and never moves.
 * The key's copy follows it directly, if the size is a whole number of words. */
struct interner *interner_new_map(size_t value_size);
void *interner_value(const struct interner *interner, uint32_t id);
void *interner_value_for(struct interner *interner, const void *bytes, size_t length); /* adds the key if it is new */
