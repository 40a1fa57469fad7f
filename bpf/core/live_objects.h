/* The live heap's set of tracked objects, as the allocation probes drive it. bpf/heap/live_objects.c has the passes
 * over it. A pass needs all the depth of calls that the verifier allows, so what starts one is inlined into the
 * program. */
#pragma once

#include "core/maps.h"
#include "walk/platform.h"

enum {
    REMEASURE_NS = 1000 * 1000 * 1000, /* between the major collections that measure the old objects again */
    MAX_THINNINGS = 18,                /* so that a weight fits in 32 bits */
    SPARSE_DIVISOR = 4,                /* a set under 1/4 of its room takes new objects with twice the chance again */
};

enum pass {
    PASS_SWEEP,
    PASS_SWEEP_AND_MEASURE,
    PASS_FOLLOW,
    PASS_MEASURE,
    PASS_THIN,
};

/* `buffer_bytes` is 0 for an object that was sampled by count. Else the walk has just measured its buffer. */
int live_objects_track(walk_ref ref, uint64_t address, uint64_t origin, uint32_t weight, uint32_t buffer_bytes);
int live_objects_catch_up(walk_ref ref); /* drops what an unseen collection may have freed; 0 if there was none */
int live_objects_pass(walk_ref ref, uint32_t pass, uint32_t first); /* over the objects from `first` on */

/* Of the process that the walk was opened for. */
static __always_inline struct heap_state *heap_of(const struct walk *walk)
{
    return walk ? bpf_map_lookup_elem(&heaps, &walk->sample.header.image) : NULL;
}

/* A try-lock, to be left even if it fails. Only Ractors contend for it, and a collection stops them all unless each
 * has an object space. */
static __always_inline bool live_objects_enter(struct heap_state *heap)
{
    __sync_fetch_and_add(&heap->writers, 1);
    return *(volatile uint32_t *)&heap->writers == 1;
}

static __always_inline void live_objects_leave(struct heap_state *heap)
{
    __sync_fetch_and_add(&heap->writers, -1U);
}

static __always_inline uint32_t live_objects_room(const struct heap_state *heap)
{
    return heap->chunk_count * CHUNK_OBJECTS - heap->count;
}

static __always_inline bool live_objects_add_chunk(struct heap_state *heap)
{
    uint64_t position = heap->chunk_count;
    uint32_t number = 0;
    if (position >= state.chunks_a_heap || bpf_map_pop_elem(&spare_chunks, &number))
        return false;
    OPAQUE(position);
    heap->chunks[position % MAX_HEAP_CHUNKS] = (uint16_t)number;
    heap->chunk_count++;
    return true;
}

/* Makes room for MAX_PENDING objects: with one more chunk, or else by dropping a random half of the set. That takes the
 * GVL, without which it could overlap a sweep. */
static __always_inline void live_objects_make_room(walk_ref ref, struct heap_state *heap, bool has_gvl)
{
    if (!settings.heap_every || live_objects_room(heap) > MAX_PENDING)
        return;
    if (live_objects_enter(heap) && !live_objects_add_chunk(heap) && has_gvl && heap->count > 0 &&
        heap->thinnings < MAX_THINNINGS) {
        heap->thinnings++;
        __sync_fetch_and_add(&state.thinnings, 1);
        live_objects_pass(ref, PASS_THIN, 0);
    }
    live_objects_leave(heap);
}

static __always_inline void live_objects_after_marking(walk_ref ref, struct heap_state *heap, bool major,
                                                       uint64_t now_ns)
{
    bool measuring = !major || now_ns - heap->measured_ns >= REMEASURE_NS;
    if (major && measuring)
        heap->measured_ns = now_ns;
    heap->young_outlast_minors &= heap->count > heap->old_count;
    live_objects_pass(ref, measuring ? PASS_SWEEP_AND_MEASURE : PASS_SWEEP, major ? 0 : heap->old_count);
    if (heap->thinnings > 0 && heap->count < state.chunks_a_heap * CHUNK_OBJECTS / SPARSE_DIVISOR)
        heap->thinnings--;
}
