/* The rows that the kernel's keys of allocation stacks, and of origins, stand for. Forked processes share them.
 *
 * The builder interns the stacks, and a row is carried into the next profile only while a key here needs it. A key that
 * has not been used for a whole generation is forgotten, so a stack goes soon after its last object. */
#pragma once

#include "sample/profile_builder.h"

struct stack_table;

struct stack_table *stack_table_new(void);
void stack_table_free(struct stack_table *stacks);

void stack_table_add(struct stack_table *stacks, uint64_t key, row_id row);
row_id stack_table_use(struct stack_table *stacks, uint64_t key); /* ROW_NONE if it is not known */

bool stack_table_is_crowded(const struct stack_table *stacks);

/* Starts a generation. Before it, use every key that a tracked object has; after it, have the kernel make new ones. */
void stack_table_age(struct stack_table *stacks);

void stack_table_carry(struct stack_table *stacks, struct profile_builder *builder, const struct profile *earlier);
