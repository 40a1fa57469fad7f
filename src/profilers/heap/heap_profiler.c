#include "profilers/heap/heap_profiler.h"

#include "profilers/heap/concurrent_heaps.h"
#include "sample/overdispersion.h"

enum {
    PROBE_GRACE_US = 5000 /* for a probe on a sweep that is running to finish */
};

struct heap_profiler {
    const struct profiler_context *context;
    struct concurrent_heaps *heaps;
};

struct heap_process {
    struct concurrent_heaps *heaps;
    const struct profiled_process *profiled;
    bool entered; /* in this period */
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
static GArray *read_with_fresh_sizes(const struct profiler_context *context, const struct image_id *image,
                                     struct walk *walk, struct heap_state *heap)
{
    g_autoptr(GArray) before = loader_read_objects(context->loader, image, heap);
    if (!before)
        return NULL;
    g_autoptr(GHashTable) measured = measure_again(walk, before);
    GArray *objects = loader_read_objects(context->loader, image, heap);
    for (guint index = 0; objects && !heap->finished_ns && index < objects->len; index++) {
        struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        const struct tracked_object *same = g_hash_table_lookup(measured, GSIZE_TO_POINTER(object->address));
        if (same && same->birth == object->birth && same->origin == object->origin)
            object->bytes = same->bytes;
    }
    return objects;
}

/* The tracked objects, less those that a collection may have freed unseen. NULL if the kernel has no set for it. */
static GArray *certain_objects(const struct profiler_context *context, const struct tracked_process *process,
                               struct heap_state *heap)
{
    if (!loader_get_heap(context->loader, &process->image, heap))
        return NULL;
    g_autoptr(Walk) vm = heap->finished_ns ? NULL : profiler_open_vm(context, process);
    GArray *objects = vm && context->options->heap_sizes ? read_with_fresh_sizes(context, &process->image, vm, heap)
                                                         : loader_read_objects(context->loader, &process->image, heap);
    if (!objects || heap->finished_ns)
        return objects;

    /* A program that has gone without exiting was replaced by an exec, and its heap with it. */
    if (!vm)
        return g_array_set_size(objects, 0);

    /* The VM was read first, so a set that is behind it has missed a collection, unless the probe is running now. */
    if (heap_certain_objects(heap, &vm->heap.marked) < objects->len) {
        g_array_unref(objects);
        g_usleep(PROBE_GRACE_US);
        objects = loader_read_objects(context->loader, &process->image, heap);
    }
    uint32_t certain = heap_certain_objects(heap, &vm->heap.marked);
    if (!objects || certain >= objects->len)
        return objects;
    __atomic_fetch_add(&loader_state(context->loader)->lost_objects, objects->len - certain, __ATOMIC_RELAXED);
    return g_array_set_size(objects, certain);
}

static row_id origin_of(const struct profiler_context *context, const struct tracked_process *process,
                        const struct tracked_object *object)
{
    row_id row = stack_table_use(context->stacks, object->origin);
    return row != ROW_NONE ? row : symbolize_placeholder(context->symbolizer, process, 0, PLACEHOLDER_LOST);
}

struct births {
    uint32_t first;
    uint32_t last;
};

/* For each object, the GC cycles between the births of its site's oldest and youngest live objects. The dispersion adds
 * up over those cycles. */
static uint32_t *cycles_of_sites(const struct profiler_context *context, const struct tracked_process *process,
                                 const GArray *objects)
{
    g_autoptr(GHashTable) sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree struct births **of_objects = g_new(struct births *, objects->len);
    for (guint index = 0; index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        row_id row = origin_of(context, process, object);
        gpointer site = GSIZE_TO_POINTER(overdispersion_site_of(builder_profile(context->builder), row));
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

static bool parent_runs(const struct profiler_context *context, const struct tracked_process *process)
{
    struct heap_state parent;
    return process->forked && loader_get_heap(context->loader, &process->parent, &parent) && !parent.finished_ns;
}

/* Enters the objects that survived the last collection. If that came in the first half of what the process has
 * allocated while it was tracked, or there was none, it enters the later objects too. */
static void flush(void *state, G_GNUC_UNUSED uint64_t now_ns)
{
    struct heap_process *own = state;
    const struct profiler_context *context = own->profiled->context;
    const struct tracked_process *process = own->profiled->tracked;
    struct allocation_totals totals = own->profiled->allocations;
    if (own->entered || !totals.has_heap)
        return;
    own->entered = true;

    struct growth growth = totals.growth;
    struct heap_state heap = {0};
    g_autoptr(GArray) objects = certain_objects(context, process, &heap);
    g_autofree uint32_t *cycles =
        objects && totals.cycle_dispersion > 0 ? cycles_of_sites(context, process, objects) : NULL;
    bool stale = 2 * heap.collected_allocated < heap.first_allocated + totals.allocated;
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(struct live_sample));
    for (guint index = 0; objects && index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        uint64_t weight = (uint64_t)(object->weight * totals.correction + 0.5);
        uint32_t age = (uint32_t)heap.seen.all - object->birth;
        if (age == 0 && !stale) {
            growth.uncollected_bytes += weight * object->bytes;
            continue;
        }
        growth.has_garbage |= age == 0;
        struct live_sample sample = {
            .origin = origin_of(context, process, object),
            .age = age,
            .inherited = object->forks != (uint8_t)heap.forks,
            .bytes = object->bytes,
            .weight = weight,
            .variance = (double)weight * ((double)weight - 1 + (cycles ? cycles[index] * totals.cycle_dispersion : 0)),
        };
        g_array_append_val(samples, sample);
    }
    struct process_heap entered = {
        .growth = growth,
        .parent = process->parent,
        .collected_ns = heap.collected_ns,
        .ended_ns = heap.finished_ns ? heap.finished_ns : NEVER_NS,
        .parent_runs = parent_runs(context, process),
        .oom_victim = heap.oom_victim,
        .title = process_label_of(process),
        .samples = samples,
    };
    /* Processes that had more than the kernel's store between them cannot have run together. */
    size_t room = (size_t)CHUNK_OBJECTS * (context->options->exact ? EXACT_STORE_CHUNKS : STORE_CHUNKS);
    concurrent_heaps_add(own->heaps, context->builder, &entered, room);
}

static void *start(const struct profiler_context *context)
{
    return g_memdup2(&(struct heap_profiler){context, concurrent_heaps_new()}, sizeof(struct heap_profiler));
}

static void close_period(void *self, uint64_t now_ns)
{
    (void)now_ns;
    struct heap_profiler *profiler = self;
    concurrent_heaps_close(profiler->heaps, profiler->context->builder, profiler->context->stats);
}

static void stop(void *self)
{
    concurrent_heaps_free(((struct heap_profiler *)self)->heaps);
    g_free(self);
}

static void *add_process(void *self, struct profiled_process *process)
{
    struct heap_process heap = {((struct heap_profiler *)self)->heaps, .profiled = process};
    return g_memdup2(&heap, sizeof(heap));
}

static void carry(void *state, const struct profile *earlier)
{
    (void)earlier;
    ((struct heap_process *)state)->entered = false;
}

const struct profiler HEAP_PROFILER = {
    .start = start,
    .close_period = close_period,
    .stop = stop,
    .add_process = add_process,
    .flush = flush,
    .carry = carry,
    .remove_process = g_free,
};
