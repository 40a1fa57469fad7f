/* Samples large requests to malloc, and finds the objects that they were for: see shared/buffers.h. */
#pragma once

#include "core/live_objects.h"

static __always_inline const struct malloc_site *malloc_site_at(const struct malloc_plan *plan, uint64_t address)
{
    for (uint32_t index = 0; index < MAX_MALLOC_SITES; index++)
        if (plan->sites[index].address == address)
            return &plan->sites[index];
    return NULL;
}

static __always_inline const struct malloc_plan *malloc_plan_of(const struct walk *walk)
{
    return walk ? bpf_map_lookup_elem(&malloc_plans, &walk->sample.header.image) : NULL;
}

/* The pending request is locked against other Ractors as the tracked objects are. */
static __always_inline bool buffers_enter(struct heap_state *heap)
{
    __sync_fetch_and_add(&heap->buffers.writers, 1);
    return *(volatile uint64_t *)&heap->buffers.writers == 1;
}

static __always_inline void buffers_leave(struct heap_state *heap)
{
    __sync_fetch_and_add(&heap->buffers.writers, -1ULL);
}

/* Decides on a request, and gives its weight, or 0. */
uint32_t buffer_draw(walk_ref ref, uint32_t tier, uint64_t bytes, uint64_t now_ns);

/* Whether the loaded thread's top frame is a method of a C extension. */
int buffer_is_in_extension(walk_ref ref);

/* Makes the objects in the thread's registers and on its stack the pending request's candidates. */
int buffer_note_candidates(walk_ref ref);

/* Reports the pending request, if it has an owner by now, and ends it. */
int buffer_settle(walk_ref ref);

/* The same, but malloc itself may have begun the collection. Then the request goes on, with the marked candidates. */
int buffer_settle_before_sweep(walk_ref ref);
