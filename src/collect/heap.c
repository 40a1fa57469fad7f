#include "collect/heap.h"

#include "collect/heap_moment.h"
#include "collect/repeats.h"
#include "collect/vm_view.h"

enum {
    PROBE_GRACE_US = 5000
};

/* Address → struct tracked_object, with the size that it has now. */
static GHashTable *measure_again(struct walk *walk, GArray *objects)
{
    GHashTable *measured = g_hash_table_new(NULL, NULL);
    for (guint index = 0; index < objects->len; index++) {
        struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        bool due = !object->frozen && walk_object_type(walk, object->address) == object->type;
        object->bytes = due ? (uint32_t)walk_object_bytes(walk, object->address) : 0;
        if (object->bytes)
            g_hash_table_insert(measured, GSIZE_TO_POINTER(object->address), object);
    }
    return measured;
}

/* The process runs on meanwhile. A size counts only if its object is still in the set afterwards, since only then was
 * the slot certainly its own. */
static GArray *read_with_fresh_sizes(struct collection *collection, const struct image_id *image, struct walk *walk,
                                     struct heap_state *heap)
{
    g_autoptr(GArray) before = probes_read_objects(collection->probes, image, heap);
    if (!before)
        return NULL;
    g_autoptr(GHashTable) measured = measure_again(walk, before);
    GArray *objects = probes_read_objects(collection->probes, image, heap);
    for (guint index = 0; objects && !heap->finished && index < objects->len; index++) {
        struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        const struct tracked_object *same = g_hash_table_lookup(measured, GSIZE_TO_POINTER(object->address));
        if (same && same->birth == object->birth && same->origin == object->origin)
            object->bytes = same->bytes;
    }
    return objects;
}

/* Without those that a collection may have freed unseen. NULL if there is no set. */
static GArray *certain_objects(struct collection *collection, const struct tracked *process, struct heap_state *heap)
{
    g_auto(VmView) view = {0};
    if (!probes_get_heap(collection->probes, &process->image, heap))
        return NULL;
    bool alive = !heap->finished && vm_view_open(&view, collection, process);
    GArray *objects = alive && collection->options.heap_sizes
                          ? read_with_fresh_sizes(collection, &process->image, view.walk, heap)
                          : probes_read_objects(collection->probes, &process->image, heap);
    if (!objects || heap->finished)
        return objects;

    /* A program that has gone without an exit was replaced by an exec, and its heap with it. */
    if (!alive)
        return g_array_set_size(objects, 0);

    /* The VM was read first, so a set that is behind it has missed a collection, unless the probe is running now. */
    if (heap_certain_objects(heap, &view.walk->marked) < objects->len) {
        g_array_unref(objects);
        g_usleep(PROBE_GRACE_US);
        objects = probes_read_objects(collection->probes, &process->image, heap);
    }
    uint32_t certain = heap_certain_objects(heap, &view.walk->marked);
    if (!objects || certain >= objects->len)
        return objects;
    __atomic_fetch_add(&probes_state(collection->probes)->lost_objects, objects->len - certain, __ATOMIC_RELAXED);
    return g_array_set_size(objects, certain);
}

static row_id origin_of(struct collection *collection, const struct tracked *process,
                        const struct tracked_object *object)
{
    row_id row = origins_use(collection->origins, object->origin);
    return row != ROW_NONE ? row : collection_placeholder(collection, process, 0, PLACEHOLDER_LOST);
}

struct births {
    uint32_t first;
    uint32_t last;
};

/* Repeats add up over the GC cycles in which a site's live objects were born. Gives their number, less one, for each
 * object. */
static uint32_t *cycles_of_sites(struct collection *collection, const struct tracked *process, const GArray *objects)
{
    g_autoptr(GHashTable) sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree struct births **of_objects = g_new(struct births *, objects->len);
    for (guint index = 0; index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        row_id row = origin_of(collection, process, object);
        gpointer site = GSIZE_TO_POINTER(repeats_site_of(ledger_profile(collection->ledger), row));
        struct births *births = g_hash_table_lookup(sites, site);
        if (!births) {
            births = g_memdup2(&(struct births){UINT32_MAX, 0}, sizeof(*births));
            g_hash_table_insert(sites, site, births);
        }
        *births = (struct births){MIN(births->first, object->birth), MAX(births->last, object->birth)};
        of_objects[index] = births;
    }
    uint32_t *cycles = g_new(uint32_t, objects->len);
    for (guint index = 0; index < objects->len; index++)
        cycles[index] = of_objects[index]->last - of_objects[index]->first;
    return cycles;
}

static bool parent_runs(const struct collection *collection, const struct tracked *process)
{
    struct heap_state parent;
    return process->forked && probes_get_heap(collection->probes, &process->parent, &parent) && !parent.finished;
}

void heap_enter(struct collection *collection, const struct tracked *process, struct heap_sampling sampling,
                uint64_t allocated, struct growth growth)
{
    struct heap_state heap = {0};
    g_autoptr(GArray) objects = certain_objects(collection, process, &heap);
    g_autofree uint32_t *cycles =
        objects && sampling.cycle_grain > 0 ? cycles_of_sites(collection, process, objects) : NULL;
    bool stale = 2 * heap.collected_allocated < heap.first_allocated + allocated;
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(struct live_sample));
    for (guint index = 0; objects && index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        uint64_t weight = (uint64_t)(object->weight * sampling.correction + 0.5);
        uint32_t age = (uint32_t)heap.seen.all - object->birth;
        if (age == 0 && !stale) {
            growth.uncollected_bytes += weight * object->bytes;
            continue;
        }
        growth.has_garbage |= age == 0;
        struct live_sample sample = {
            .origin = origin_of(collection, process, object),
            .age = age,
            .inherited = object->forks != (uint8_t)heap.forks,
            .bytes = object->bytes,
            .weight = weight,
            .variance = (double)weight * ((double)weight - 1 + (cycles ? cycles[index] * sampling.cycle_grain : 0)),
        };
        g_array_append_val(samples, sample);
    }
    struct process_heap entered = {
        .growth = growth,
        .parent = process->parent,
        .collected_ns = heap.collected_ns,
        .ended_ns = heap.finished ? heap.finished_ns : NEVER_NS,
        .parent_runs = parent_runs(collection, process),
        .oom_victim = heap.oom_victim,
        .title = tracked_name(process),
        .samples = samples,
    };
    /* Processes that had more than the kernel's store between them cannot have run together. */
    size_t room = (size_t)CHUNK_OBJECTS * (collection->options.exact ? EXACT_STORE_CHUNKS : STORE_CHUNKS);
    heap_moment_add(collection->heap_moment, collection->ledger, &entered, room);
}

void heap_keep_origins(struct collection *collection, const struct image_id *image)
{
    struct heap_state heap;
    g_autoptr(GArray) objects = probes_read_objects(collection->probes, image, &heap);
    if (!objects)
        return;
    for (guint index = 0; index < objects->len; index++)
        origins_use(collection->origins, g_array_index(objects, struct tracked_object, index).origin);
    for (size_t index = 0; index < MAX_PENDING; index++)
        origins_use(collection->origins, heap.pending[index].stack_key);
}
