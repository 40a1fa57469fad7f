/* The maps of allocation profiling: the sites, each process's state, and the chunks that hold its tracked objects. */
#include "probe/internal.h"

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

static int heaps_map(const struct probes *probes)
{
    return bpf_map__fd(probes->programs->maps.heaps);
}

void probes_size_heaps(struct probes *probes, const struct probes_options *options)
{
    struct programs *programs = probes->programs;
    probes->store_chunks = !options->heap_every ? 1 : options->exact ? EXACT_STORE_CHUNKS : STORE_CHUNKS;
    probes->most_heap_chunks = options->exact ? MAX_HEAP_CHUNKS : SAMPLED_HEAP_CHUNKS;
    bpf_map__set_max_entries(programs->maps.sites, options->allocations ? MAX_SITES : 1);
    bpf_map__set_max_entries(programs->maps.heaps, options->allocations ? MAX_HEAPS : 1);
    bpf_map__set_max_entries(programs->maps.heap_chunks, probes->store_chunks);
    bpf_map__set_max_entries(programs->maps.spare_chunks, probes->store_chunks);

    /* Without multi-links, the kernel takes an inherited breakpoint out at its first trap. */
    bpf_program__set_autoload(programs->progs.on_inherited_site, TRAPS_RUN_NOTIFIERS && probes->has_multi_links &&
                                                                     (options->exact || options->heap_every));
}

static void release_chunk(struct probes *probes, uint32_t number)
{
    bpf_map_update_elem(bpf_map__fd(probes->programs->maps.spare_chunks), NULL, &number, BPF_ANY);
}

void probes_stock_chunks(struct probes *probes)
{
    for (uint32_t number = 0; number < probes->store_chunks; number++)
        release_chunk(probes, number);
    /* If this fails, a child's blind start is counted as skipped. */
    struct programs *programs = probes->programs;
    if (bpf_program__autoload(programs->progs.on_inherited_site))
        programs->links.on_inherited_site =
            bpf_program__attach_raw_tracepoint(programs->progs.on_inherited_site, "notifier_run");
}

bool probes_follow_forks(const struct probes *probes)
{
    return probes->programs->links.on_inherited_site != NULL;
}

void probes_share_chunks(struct probes *probes, uint32_t heaps)
{
    probes_state(probes)->chunks_a_heap =
        CLAMP(probes->store_chunks / (heaps + 1), FEWEST_HEAP_CHUNKS, probes->most_heap_chunks);
}

bool probes_add_site(struct probes *probes, const struct ruby_build *build, const struct site *site)
{
    uint16_t index;
    if (!probes_add_build(probes, build, &index, NULL))
        return false;
    uint64_t key = site_key(index, site->address);
    return bpf_map_update_elem(bpf_map__fd(probes->programs->maps.sites), &key, site, BPF_NOEXIST) == 0 ||
           errno == EEXIST;
}

bool probes_add_heap(struct probes *probes, const struct image_id *image, const struct heap_state *heap)
{
    return bpf_map_update_elem(heaps_map(probes), image, heap, BPF_NOEXIST) == 0;
}

bool probes_get_heap(const struct probes *probes, const struct image_id *image, struct heap_state *heap)
{
    return bpf_map_lookup_elem(heaps_map(probes), image, heap) == 0;
}

GArray *probes_heap_images(const struct probes *probes)
{
    GArray *images = g_array_new(FALSE, FALSE, sizeof(struct image_id));
    struct image_id image;
    while (images->len < MAX_HEAPS && bpf_map_get_next_key(heaps_map(probes), images->len ? &image : NULL, &image) == 0)
        g_array_append_val(images, image);
    return images;
}

/* Only while nothing changes places: the kernel makes the version odd for that, and even again afterwards. */
static bool read_objects_once(const struct probes *probes, const struct image_id *image, struct heap_state *heap,
                              GArray *objects)
{
    if (heap->version % 2 != 0 || heap->count > MIN(heap->chunk_count, MAX_HEAP_CHUNKS) * CHUNK_OBJECTS)
        return false;
    uint32_t chunks = (heap->count + CHUNK_OBJECTS - 1) / CHUNK_OBJECTS;
    g_array_set_size(objects, chunks * CHUNK_OBJECTS);
    for (size_t position = 0; position < chunks; position++)
        if (bpf_map_lookup_elem(bpf_map__fd(probes->programs->maps.heap_chunks), &(uint32_t){heap->chunks[position]},
                                &g_array_index(objects, struct tracked_object, position * CHUNK_OBJECTS)) != 0)
            return false;
    g_array_set_size(objects, heap->count);
    struct heap_state after;
    return probes_get_heap(probes, image, &after) && after.version == heap->version;
}

GArray *probes_read_objects(const struct probes *probes, const struct image_id *image, struct heap_state *heap)
{
    g_autoptr(GArray) objects = g_array_new(FALSE, FALSE, sizeof(struct tracked_object));
    for (uint32_t attempt = 0; attempt < READ_ATTEMPTS && probes_get_heap(probes, image, heap); attempt++) {
        if (read_objects_once(probes, image, heap, objects))
            return g_steal_pointer(&objects);
        g_usleep(RETRY_US);
    }
    return NULL;
}

void probes_drop_heap(struct probes *probes, const struct image_id *image)
{
    struct heap_state heap;
    g_autoptr(GArray) at_rest = probes_read_objects(probes, image, &heap);
    if (bpf_map_delete_elem(heaps_map(probes), image) != 0 || !at_rest)
        return;
    for (uint32_t position = 0; position < MIN(heap.chunk_count, MAX_HEAP_CHUNKS); position++)
        release_chunk(probes, heap.chunks[position]);
}
