/* Finding a process's fibers. Ruby has no list of them, but from 2.7 each that has begun holds a slot in a pool of
 * stacks. The pool only grows, so a slot keeps its number. */
#pragma once

#include "ruby/process/process.h"

struct fiber_pool;

/* Borrows both. */
struct fiber_pool *fiber_pool_new(const struct ruby_process *process, struct walk *walk);
void fiber_pool_free(struct fiber_pool *pool);

/* Reads how many there are now: 0 if the pool cannot be found. */
uint32_t fiber_pool_slots(struct fiber_pool *pool);

/* Where a slot's VM stack starts; 0 if it is beyond those that were last counted. */
uint64_t fiber_pool_stack(const struct fiber_pool *pool, uint32_t slot);

struct pooled_fiber {
    uint64_t address; /* 0 if the slot has none */
    uint64_t depth;   /* in bytes of control frames */
};

struct pooled_fiber fiber_pool_look(struct fiber_pool *pool, uint32_t slot);
