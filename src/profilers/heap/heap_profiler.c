#include "profilers/heap/heap_profiler.h"

#include "profile/analysis/sampling_error.h"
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

/* An object may be in the set once by count, and once for each of its buffers. */
static gpointer key_of(const struct tracked_object *object)
{
    return GSIZE_TO_POINTER(object->address << BUFFER_TAG_BITS | object->buffer);
}

struct measurement {
    struct tracked_object object; /* with the size that it has now */
    uint64_t owner;               /* itself, or the root that has taken over its buffer */
};

static bool may_own(const struct pending_buffer *pending, uint64_t address)
{
    for (uint32_t index = 0; index < MIN(pending->count, MAX_OWNER_CANDIDATES); index++)
        if (pending->candidates[index].address == address)
            return true;
    return false;
}

/* A buffer that was freed or has moved has no bytes, unless the request that moved it has yet to be settled. */
static bool measure(struct walk *walk, const struct heap_state *heap, struct measurement *measurement)
{
    struct tracked_object *object = &measurement->object;
    if (!object->buffer) {
        bool due = !object->frozen && walk_object_type(walk, object->address) == object->type;
        object->bytes = due ? (uint32_t)walk_object_bytes(walk, object->address) : 0;
        return object->bytes > 0;
    }
    uint64_t bytes = walk_buffer_bytes(walk, object->address);
    bool is_same = buffer_tag(walk->heap.buffer) == object->buffer ||
                   (object->weight == 1 && may_own(&heap->buffers.pending, object->address));
    object->bytes = is_same && bytes >= LARGE_OBJECT_BYTES ? (uint32_t)bytes : 0;
    measurement->owner = walk->heap.owner;
    return !walk->faults;
}

/* key_of → struct measurement. */
static GHashTable *measure_again(struct walk *walk, const struct heap_state *heap, const GArray *objects)
{
    GHashTable *measured = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint index = 0; index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        struct measurement measurement = {*object, object->address};
        if (measure(walk, heap, &measurement))
            g_hash_table_insert(measured, key_of(object), g_memdup2(&measurement, sizeof(measurement)));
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
    g_autoptr(GHashTable) measured = measure_again(walk, heap, before);
    GArray *objects = loader_read_objects(context->loader, image, heap);
    for (guint index = 0; objects && !heap->finished_ns && index < objects->len; index++) {
        struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        const struct measurement *same = g_hash_table_lookup(measured, key_of(object));
        if (same &&
            (object->buffer || (same->object.birth == object->birth && same->object.origin == object->origin))) {
            object->bytes = same->object.bytes;
            object->address = same->owner;
        }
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

static bool is_large(const struct tracked_object *object, const struct ruby_layout *layout)
{
    return object->buffer || (object->bytes >= LARGE_OBJECT_BYTES && type_has_buffer(layout, object->type));
}

/* Of two entries for one object. An exact count has it where it was made, and otherwise its buffer is the surer guide.
 */
static bool is_preferred(const struct tracked_object *one, const struct tracked_object *other, bool exact)
{
    if (!one->buffer != !other->buffer)
        return !one->buffer == exact;
    return one->weight != other->weight ? one->weight < other->weight : one->birth >= other->birth;
}

/* Leaves a weight to one entry of each large object. The sampled buffers stand for all of them, so one that only the
 * sample by count has met stands for itself alone. */
static void count_large_objects_once(GArray *objects, const struct ruby_layout *layout, bool exact)
{
    g_autoptr(GHashTable) chosen = g_hash_table_new(NULL, NULL);
    for (guint index = 0; index < objects->len; index++) {
        struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        if (!is_large(object, layout))
            continue;
        object->weight = !object->buffer ? 1 : object->bytes ? object->weight : 0;
        struct tracked_object *rival = g_hash_table_lookup(chosen, GSIZE_TO_POINTER(object->address));
        if (!object->weight || (rival && !is_preferred(object, rival, exact))) {
            object->weight = 0;
            continue;
        }
        if (rival)
            rival->weight = 0;
        g_hash_table_insert(chosen, GSIZE_TO_POINTER(object->address), object);
    }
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

/* A site whose only samples were taken while every request was would else seem to be known exactly. */
static double variance_of_one_more(const struct heap_state *heap, double duty, uint32_t bytes)
{
    double weight = MAX((double)heap->buffers.interval_bytes / bytes, 1) / duty;
    return weight * (weight - 1);
}

/* The error of these buffers' correction is common to them all, so each bears its share of the whole variance. */
static double bytes_in_windows(const GArray *objects)
{
    double bytes = 0;
    for (guint index = 0; objects && index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        bytes += object->in_window ? (double)object->weight * object->bytes : 0;
    }
    return bytes;
}

static uint64_t weight_of(const struct tracked_object *object, bool by_count, const struct allocation_totals *totals)
{
    if (object->in_window)
        return (uint64_t)MAX(object->weight * totals->buffers.correction + 0.5, 1);
    return by_count ? (uint64_t)(object->weight * totals->correction + 0.5) : object->weight;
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
    const struct ruby_layout *layout = &ruby_process_binary(process->ruby)->build.layout;
    bool has_buffers = totals.buffers.duty > 0 && context->options->heap_sizes;
    if (objects && has_buffers)
        count_large_objects_once(objects, layout, context->options->exact);
    bool stale = 2 * heap.collected_allocated < heap.first_allocated + totals.allocated;
    g_autoptr(GHashTable) large_sites = g_hash_table_new(NULL, NULL);
    double window_variance_a_byte =
        totals.buffers.relative_variance * totals.buffers.correction * bytes_in_windows(objects);
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(struct live_sample));
    for (guint index = 0; objects && index < objects->len; index++) {
        const struct tracked_object *object = &g_array_index(objects, struct tracked_object, index);
        if (!object->weight || (object->buffer && !object->bytes))
            continue;
        bool by_count = !has_buffers || !is_large(object, layout);
        uint64_t weight = weight_of(object, by_count, &totals);
        double dispersion = by_count && cycles ? cycles[index] * totals.cycle_dispersion
                                               : object->in_window * window_variance_a_byte / MAX(object->bytes, 1);
        uint32_t age = (uint32_t)heap.seen.all - object->birth;
        if (age == 0 && !stale) {
            growth.uncollected_bytes += weight * object->bytes;
            continue;
        }
        growth.has_garbage |= age == 0;
        struct live_sample sample = {
            .origin = origin_of(context, process, object),
            .age = age,
            .inherited = object->forks != heap.forks % (1U << FORKS_BITS),
            .bytes = object->bytes,
            .weight = weight,
            .variance = (double)weight * ((double)weight - 1 + dispersion),
        };
        if (!by_count) {
            gpointer site = GSIZE_TO_POINTER(overdispersion_site_of(builder_profile(context->builder), sample.origin));
            if (g_hash_table_add(large_sites, site))
                sample.variance += variance_of_one_more(&heap, totals.buffers.duty, sample.bytes);
            /* A variance that rounds to 0 would say that the row states none. */
            sample.variance = MAX(sample.variance, KILO_SQUARED / ((double)sample.bytes * sample.bytes));
        }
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
