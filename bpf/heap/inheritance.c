/* Hands a forked child its parent's tracked objects, as they stand at the fork. */
#include "core/live_objects.h"
#include "core/sample.h"
#include "core/tasks.h"
#include "walk/reading.h"

/* Replaces the first of the child's chunks that is still its parent's with a copy. */
__noinline int inherit_chunk(uint64_t born_ns, uint32_t pid)
{
    struct image_id image = {.born_ns = born_ns, .pid = pid};
    struct heap_state *heap = bpf_map_lookup_elem(&heaps, &image);
    if (!heap || heap->chunk_count * CHUNK_OBJECTS >= heap->count)
        return 0;
    uint64_t position = heap->chunk_count;
    OPAQUE(position);
    uint16_t *place = &heap->chunks[position % MAX_HEAP_CHUNKS];
    uint32_t number = *place;
    const struct heap_chunk *original = bpf_map_lookup_elem(&heap_chunks, &number);
    if (!original || bpf_map_pop_elem(&spare_chunks, &number))
        return 0;
    struct heap_chunk *copy = bpf_map_lookup_elem(&heap_chunks, &number);
    if (copy)
        bpf_probe_read_kernel(copy, sizeof(*copy), original);
    *place = (uint16_t)number;
    heap->chunk_count++;
    return 1;
}

/* The VM's count of allocations at this moment, or the last that is known. */
static __always_inline struct object_counts objects_now(const struct heap_state *heap, uint32_t pid)
{
    struct object_counts objects = heap->objects;
    walk_ref ref = walk_claim();
    struct walk *walk = walk_of(ref);
    if (walk && sample_open(ref, pid) && walk_count_objects(ref))
        objects = walk->heap.objects;
    if (walk)
        walk_release(walk);
    return objects;
}

/* Runs after the child has got its entry. One that shares its parent's memory is only there to exec. */
SEC("tp_btf/sched_process_fork")
int on_heap_fork(uint64_t *arguments)
{
    struct task_struct *parent_task = (struct task_struct *)arguments[0];
    struct task_struct *child_task = (struct task_struct *)arguments[1];
    if (BPF_CORE_READ(child_task, mm) == BPF_CORE_READ(parent_task, mm))
        return 0;
    uint32_t parent_pid = visible_pid(parent_task);
    uint32_t child_pid = visible_pid(child_task);
    const struct process_entry *parent = bpf_map_lookup_elem(&processes, &parent_pid);
    const struct process_entry *child = bpf_map_lookup_elem(&processes, &child_pid);
    const struct heap_state *original = parent ? bpf_map_lookup_elem(&heaps, &parent->image) : NULL;
    if (!original || !child)
        return 0;
    if (bpf_map_update_elem(&heaps, &child->image, original, BPF_NOEXIST)) {
        __sync_fetch_and_add(&state.lost_objects, original->count);
        return 0;
    }
    struct heap_state *heap = bpf_map_lookup_elem(&heaps, &child->image);
    if (!heap)
        return 0;

    state.has_heap_forks = 1;
    heap->chunk_count = heap->writers = 0;
    heap->forks++;
    heap->objects = objects_now(original, parent_pid);
    heap->totals = (struct heap_totals){.allocated_at = heap->objects.allocated};
    __builtin_memset(heap->pending, 0, sizeof(heap->pending));
    __builtin_memset(&heap->dealias, 0, sizeof(heap->dealias));
    __builtin_memset(&heap->buffers, 0, __builtin_offsetof(struct buffer_state, pending.candidates));
    /* As after a gap between windows, or its first samples would stand for all that came before its probes. */
    for (uint32_t pool = 0; pool < MAX_POOLS; pool++)
        heap->pools[pool].window = 0;
    for (uint32_t chunk = 0; chunk < MAX_HEAP_CHUNKS; chunk++)
        if (!inherit_chunk(child->image.born_ns, child_pid))
            break;

    /* C code may fork without the GVL, in the middle of another thread's collection. */
    bool steady = heap->version % 2 == 0 && heap->version == original->version;
    uint32_t room = steady ? heap->chunk_count * CHUNK_OBJECTS : 0;
    if (heap->count > room) {
        __sync_fetch_and_add(&state.lost_objects, heap->count - room);
        heap->count = room;
        heap->old_count = heap->old_count < room ? heap->old_count : room;
    }
    heap->version = 0;
    return 0;
}
