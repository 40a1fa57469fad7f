/* Gives each distinct run of bytes a number, counting from 0, and keeps one copy of it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct interner;

struct interner *interner_new(void);
void interner_free(struct interner *interner);

uint32_t interner_add(struct interner *interner, const void *bytes, size_t length);
uint32_t interner_count(const struct interner *interner);

/* The copy, which is aligned for any integer, has a NUL after it, and lives as long as the interner. */
const void *interner_get(const struct interner *interner, uint32_t id, size_t *length);
