/* The maps of allocation profiling: the sites, each process's state, and the chunks that hold its tracked objects. */
#include "loader/internal.h"

#include <bpf/bpf.h>

#ifdef __x86_64__
#define TRAPS_RUN_NOTIFIERS true
#else
#define TRAPS_RUN_NOTIFIERS false
#endif

enum {
    SAMPLED_HEAP_CHUNKS = 32, /* enough to give the whole heap within about 1% */
    FEWEST_HEAP_CHUNKS = 2,
    READ_ATTEMPTS = 1000,
    RETRY_US = 200,
};

static int heaps_map(const struct loader *loader)
{
    return bpf_map__fd(loader->programs->maps.heaps);
}

void loader_size_heaps(struct loader *loader, const struct probe_settings *options)
{
    struct programs *programs = loader->programs;
    loader->store_chunks = !options->heap_every ? 1 : options->exact ? EXACT_STORE_CHUNKS : STORE_CHUNKS;
    loader->most_heap_chunks = options->exact ? MAX_HEAP_CHUNKS : SAMPLED_HEAP_CHUNKS;
    bpf_map__set_max_entries(programs->maps.sites, options->allocations ? MAX_SITES : 1);
    bpf_map__set_max_entries(programs->maps.heaps, options->allocations ? MAX_HEAPS : 1);
    bpf_map__set_max_entries(programs->maps.malloc_plans, options->allocations ? MAX_HEAPS : 1);
    bpf_map__set_max_entries(programs->maps.spaces, options->allocations ? MAX_SPACES : 1);
    bpf_map__set_max_entries(programs->maps.heap_chunks, loader->store_chunks);
    bpf_map__set_max_entries(programs->maps.spare_chunks, loader->store_chunks);

    /* Without multi-links, the kernel takes an inherited breakpoint out at its first trap. */
    bpf_program__set_autoload(programs->progs.on_inherited_site, TRAPS_RUN_NOTIFIERS && loader->has_multi_links &&
                                                                     (options->exact || options->heap_every));
}

static void release_chunk(struct loader *loader, uint32_t number)
{
    bpf_map_update_elem(bpf_map__fd(loader->programs->maps.spare_chunks), NULL, &number, BPF_ANY);
}

void loader_stock_chunks(struct loader *loader)
{
    for (uint32_t number = 0; number < loader->store_chunks; number++)
        release_chunk(loader, number);
    /* If this fails, what a child allocates before its own probes are attached is counted as skipped. */
    struct programs *programs = loader->programs;
    if (bpf_program__autoload(programs->progs.on_inherited_site))
        programs->links.on_inherited_site =
            bpf_program__attach_raw_tracepoint(programs->progs.on_inherited_site, "notifier_run");
}

bool loader_follow_forks(const struct loader *loader)
{
    return loader->programs->links.on_inherited_site != NULL;
}

void loader_share_chunks(struct loader *loader, uint32_t heaps)
{
    loader_state(loader)->chunks_a_heap =
        CLAMP(loader->store_chunks / (heaps + 1), FEWEST_HEAP_CHUNKS, loader->most_heap_chunks);
}

bool loader_add_site(struct loader *loader, const struct ruby_build *build, const struct site *site)
{
    uint16_t index;
    if (!loader_add_build(loader, build, &index, NULL))
        return false;
    uint64_t key = site_key(index, site->address);
    return bpf_map_update_elem(bpf_map__fd(loader->programs->maps.sites), &key, site, BPF_NOEXIST) == 0 ||
           errno == EEXIST;
}

bool loader_add_heap(struct loader *loader, const struct image_id *image, const struct heap_state *heap)
{
    return bpf_map_update_elem(heaps_map(loader), image, heap, BPF_NOEXIST) == 0;
}

bool loader_get_heap(const struct loader *loader, const struct image_id *image, struct heap_state *heap)
{
    return bpf_map_lookup_elem(heaps_map(loader), image, heap) == 0;
}

bool loader_set_malloc_plan(struct loader *loader, const struct image_id *image, const struct malloc_plan *plan)
{
    int map = bpf_map__fd(loader->programs->maps.malloc_plans);
    return (plan ? bpf_map_update_elem(map, image, plan, BPF_ANY) : bpf_map_delete_elem(map, image)) == 0;
}

GArray *loader_heap_images(const struct loader *loader)
{
    GArray *images = g_array_new(FALSE, FALSE, sizeof(struct image_id));
    struct image_id image;
    while (images->len < MAX_HEAPS && bpf_map_get_next_key(heaps_map(loader), images->len ? &image : NULL, &image) == 0)
        g_array_append_val(images, image);
    return images;
}

/* A seqlock's read: `version` is odd while the kernel moves objects, and changes each time. */
static bool read_objects_once(const struct loader *loader, const struct image_id *image, struct heap_state *heap,
                              GArray *objects)
{
    if (heap->version % 2 != 0 || heap->count > MIN(heap->chunk_count, MAX_HEAP_CHUNKS) * CHUNK_OBJECTS)
        return false;
    uint32_t chunks = (heap->count + CHUNK_OBJECTS - 1) / CHUNK_OBJECTS;
    g_array_set_size(objects, chunks * CHUNK_OBJECTS);
    for (size_t position = 0; position < chunks; position++)
        if (bpf_map_lookup_elem(bpf_map__fd(loader->programs->maps.heap_chunks), &(uint32_t){heap->chunks[position]},
                                &g_array_index(objects, struct tracked_object, position * CHUNK_OBJECTS)) != 0)
            return false;
    g_array_set_size(objects, heap->count);
    struct heap_state after;
    return loader_get_heap(loader, image, &after) && after.version == heap->version;
}

GArray *loader_read_objects(const struct loader *loader, const struct image_id *image, struct heap_state *heap)
{
    g_autoptr(GArray) objects = g_array_new(FALSE, FALSE, sizeof(struct tracked_object));
    for (uint32_t attempt = 0; attempt < READ_ATTEMPTS && loader_get_heap(loader, image, heap); attempt++) {
        if (read_objects_once(loader, image, heap, objects))
            return g_steal_pointer(&objects);
        g_usleep(RETRY_US);
    }
    return NULL;
}

void loader_drop_heap(struct loader *loader, const struct image_id *image)
{
    struct heap_state heap;
    g_autoptr(GArray) at_rest = loader_read_objects(loader, image, &heap);
    if (bpf_map_delete_elem(heaps_map(loader), image) != 0 || !at_rest)
        return;
    for (uint32_t position = 0; position < MIN(heap.chunk_count, MAX_HEAP_CHUNKS); position++)
        release_chunk(loader, heap.chunks[position]);
}
