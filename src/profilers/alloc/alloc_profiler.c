#include "profilers/alloc/alloc_profiler.h"

#include "proc/procfs.h"
#include "profilers/alloc/alloc_probes.h"
#include "profilers/alloc/duty_cycle.h"
#include "profilers/alloc/full_trace_window.h"
#include "profilers/alloc/weights.h"
#include "ruby/symbols/object_labels.h"
#include "sample/repeats.h"
#include "sample/vm_view.h"

#define ORPHAN_HEAP_NS (10 * SECOND_NS)
#define RETRY_NS (10 * MILLISECOND_NS)

enum {
    TRAP_NS = 1500, /* the program cannot time the breakpoint around it */
    /* The heap's correction leans toward 1 until about this many allocations have been seen. */
    PRIOR_ALLOCATIONS = 100 * 1000,
};

struct alloc_profiler {
    const struct profiler_context *context;
    GHashTable *processes; /* pid → struct allocations, borrowed */
    struct parked_probes *parked;
    GRand *random;
};

struct allocations {
    struct alloc_profiler *profiler;
    struct profiled_process *profiled;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct costs *costs;
    struct alloc_probes *probes; /* NULL if they cannot be had */
    bool lacks_heap;             /* the kernel had no room for its state, so only the VM's counts are known */
    struct weights *weights;
    struct repeats *repeats;
    struct duty duty;
    struct cycle cycle;
    struct bursts bursts;
    uint64_t allocated;      /* the VM's count when it was last charged */
    bool busy;               /* it allocated in the last cycle */
    struct heap_tally tally; /* as far as it has been charged */

    struct object_counts polled; /* without probes, the VM's latest counts */
    uint64_t entered_until;      /* the VM's count */
    uint64_t blind_until;        /* its count when the probes went in */
    uint64_t missed;             /* entered as skipped, of an exact count */
    uint64_t unsent;
    uint64_t unpaid;
    uint64_t counted_in_all; /* these two give the heap's correction */
    uint64_t raw_in_all;
    double grain_in_all; /* of the repeats, since this many collections: */
    uint64_t first_collections;
    struct growth growth;
};

static uint64_t live_slots(struct object_counts objects)
{
    return objects.allocated - MIN(objects.freed, objects.allocated);
}

/* The allocations that the kernel has seen, which in a forked child it does from the start. */
static uint64_t heap_counted(const struct heap_state *heap)
{
    uint64_t counted = heap->tally.reported;
    for (size_t index = 0; index < MAX_PENDING; index++)
        counted += heap->pending[index].address != 0;
    return counted;
}

static void give_up(struct allocations *allocations, const char *reason)
{
    g_clear_pointer(&allocations->probes, alloc_probes_free);
    stats_note_unprobed(allocations->context->stats, allocations->process->image.pid, reason);
}

static bool get_heap(const struct allocations *allocations, struct heap_state *heap)
{
    if (allocations->lacks_heap)
        *heap = (struct heap_state){0};
    return allocations->lacks_heap || loader_get_heap(allocations->context->loader, &allocations->process->image, heap);
}

/* A new process of a known binary may have no VM to view yet, and then has counted nothing. */
static void start_heap(const struct tracked_process *process, const struct vm_view *view, struct heap_state *heap)
{
    *heap = (struct heap_state){0};
    if (view) {
        heap->tally.allocated_at = process->just_executed ? 0 : view->walk->heap.objects.allocated;
        heap->objects = view->walk->heap.objects;
        heap->first_allocated = view->walk->heap.objects.allocated;
        heap->seen = view->walk->heap.marked;
    }
}

/* A child that has ended before it was seen must not seem to have grown from nothing. */
static uint64_t first_rss(const struct tracked_process *process, const struct heap_state *heap)
{
    return heap->finished ? heap->last_rss_bytes : procfs_rss((pid_t)process->image.pid);
}

static uint64_t tick_process(void *state, uint64_t now_ns);

/* If the process was seen to start, what it allocated before the probes were in counts as skipped. NULL, with a note in
 * the stats, if its VM's counts cannot be had. */
static void *add_process(void *self, struct profiled_process *profiled)
{
    struct alloc_profiler *profiler = self;
    const struct profiler_context *context = profiler->context;
    struct tracked_process *process = profiled->tracked;
    if (!layout_knows_heap(&ruby_process_binary(process->ruby)->build.layout)) {
        stats_note_unprobed(context->stats, process->image.pid,
                            "its layout does not describe the heap; make it again with `rbprof-bpf layout`");
        return NULL;
    }
    g_auto(VmView) view = {0};
    bool alive = vm_view_open(&view, context->loader, process);
    struct heap_state heap;
    /* A forked child has been given one by the kernel. */
    bool has_heap = loader_get_heap(context->loader, &process->image, &heap);
    if (!has_heap) {
        if (!alive && !process->just_executed)
            return NULL;
        start_heap(process, alive ? &view : NULL, &heap);
        has_heap = loader_add_heap(context->loader, &process->image, &heap);
    }
    g_autoptr(GError) problem = NULL;

    struct allocations *allocations = g_new(struct allocations, 1);
    bool from_nothing = heap.tally.allocated_at == 0;
    *allocations = (struct allocations){
        .profiler = profiler,
        .profiled = profiled,
        .context = context,
        .process = process,
        .costs = profiled->costs,
        .probes = has_heap ? alloc_probes_new(context, profiler->parked, process, &problem) : NULL,
        .lacks_heap = !has_heap,
        .weights = weights_new(),
        .repeats = repeats_new(),
        .first_collections = heap.seen.all,
        .allocated = heap.objects.allocated,
        .entered_until = heap.tally.allocated_at,
        .unpaid = heap_unpaid(&heap),
        .blind_until = alive ? view.walk->heap.objects.allocated - heap_counted(&heap) : 0,
        .growth = {.image = process->image,
                   .first_slots = from_nothing ? 0 : live_slots(heap.objects),
                   .first_rss_bytes = from_nothing ? 0 : first_rss(process, &heap)},
    };
    duty_init(&allocations->duty, process->just_executed, loader_detach_at_once(context->loader), monotonic_ns());
    if (!allocations->probes)
        give_up(allocations, has_heap ? problem->message : "there are too many processes; narrow the target");
    /* Before its probes are in, since they may find an object to track at once. */
    g_hash_table_insert(profiler->processes, GUINT_TO_POINTER(process->image.pid), allocations);
    loader_share_chunks(context->loader, g_hash_table_size(profiler->processes));
    tick_process(allocations, monotonic_ns());
    return allocations;
}

static void remove_process(void *state)
{
    struct allocations *allocations = state;
    GHashTable *processes = allocations->profiler->processes;
    g_hash_table_remove(processes, GUINT_TO_POINTER(allocations->process->image.pid));
    loader_share_chunks(allocations->context->loader, g_hash_table_size(processes));
    alloc_probes_free(allocations->probes);
    loader_drop_heap(allocations->context->loader, &allocations->process->image);
    weights_free(allocations->weights);
    repeats_free(allocations->repeats);
    g_free(allocations);
}

static row_id row_of_origin(struct allocations *allocations, const struct object_record *record)
{
    const struct profiler_context *context = allocations->context;
    row_id row = stack_table_use(context->stacks, record->origin);
    if (row != ROW_NONE)
        return row;
    row_id stack = stack_table_use(context->stacks, record->stack_key);
    row = stack != ROW_NONE ? stack
                            : symbolize_placeholder(context->symbolizer, allocations->process, 0, PLACEHOLDER_LOST);

    /* A class that could not be read gets no label. */
    const struct ruby_layout *layout = &ruby_process_binary(allocations->process->ruby)->build.layout;
    g_autofree char *builtin =
        record->class_key == KEY_NONE ? object_builtin_class(layout, record->type, record->imemo) : NULL;
    const char *class =
        builtin ? builtin : names_text(symbolizer_names(context->symbolizer), record->class_key, RECORD_CLASS);
    row = builder_row_with_class(context->builder, row, class, object_type_name(layout, record->type));
    if (stack != ROW_NONE)
        stack_table_add(context->stacks, record->origin, row);
    return row;
}

static void handle_object(struct allocations *allocations, const struct object_record *record)
{
    if (record->weight == 0) {
        allocations->bursts.signalled = true;
        return;
    }
    const struct profiler_context *context = allocations->context;
    row_id row = row_of_origin(allocations, record);
    weights_add(allocations->weights, row, record->weight, record->slot_bytes);
    const struct allocation_pace *pace = &allocations->duty.pace;
    repeats_set_window(allocations->repeats, pace->window, (double)pace->duty / FULL_DUTY);
    if (!context->options->exact)
        repeats_add(allocations->repeats, repeats_site_of(builder_profile(context->builder), row) + record->type,
                    record->place << 16 | record->slot_bytes, MIN(record->weight, MOST_ALLOCATIONS_A_SAMPLE));
    context->stats->counts.allocation_samples++;
}

static void charge(struct allocations *allocations, const struct heap_state *heap)
{
    uint64_t traps_ns = (heap->tally.traps - allocations->tally.traps) * TRAP_NS + heap->tally.passing_ns -
                        allocations->tally.passing_ns;
    allocations->costs->allocation_ns += traps_ns + heap->tally.cost_ns - allocations->tally.cost_ns;
    allocations->cycle.cost_ns += traps_ns;
    allocations->cycle.traps += heap->tally.traps - allocations->tally.traps;
    allocations->cycle.refills += heap->tally.refills - allocations->tally.refills;
    allocations->cycle.refilled += heap->tally.refilled - allocations->tally.refilled;
    allocations->cycle.allocations += heap->objects.allocated - MIN(allocations->allocated, heap->objects.allocated);
    allocations->allocated = heap->objects.allocated;
    allocations->tally = heap->tally;
}

static void note_rss(struct allocations *allocations)
{
    uint64_t bytes = procfs_rss((pid_t)allocations->process->image.pid);
    if (bytes > 0)
        allocations->growth.last_rss_bytes = bytes;
}

/* Without probes, nothing else sees the counts before the VM is gone. */
static void poll_counts(struct allocations *allocations)
{
    g_auto(VmView) view = {0};
    if (vm_view_open(&view, allocations->context->loader, allocations->process))
        allocations->polled = view.walk->heap.objects;
}

static void plan(struct allocations *allocations, struct limits *limits, uint64_t now_ns)
{
    const struct profiler_context *context = allocations->context;
    struct duty *duty = &allocations->duty;
    struct heap_state heap;
    if (now_ns < duty->cycle_end_ns || !get_heap(allocations, &heap))
        return;
    if (!allocations->probes)
        poll_counts(allocations);
    charge(allocations, &heap);
    allocations->busy = allocations->cycle.traps > 0 || duty->pace.duty < FULL_DUTY;
    if (allocations->busy && !heap.finished && context->options->heap_every)
        note_rss(allocations);

    duty_plan(duty, context->options->exact ? &(struct allowance){0} : &limits->allocations, &allocations->cycle,
              allocations->profiler->random, now_ns);
    allocations->cycle = (struct cycle){0};
    limits->pace.allocations = duty->pace;
    context->stats->lowest_duty = MIN(context->stats->lowest_duty, (double)duty->pace.duty / FULL_DUTY);
}

static void review_bursts(struct allocations *allocations, uint64_t now_ns)
{
    struct heap_state heap = {0};
    loader_get_heap(allocations->context->loader, &allocations->process->image, &heap);
    if (bursts_review(&allocations->bursts, &heap, allocations->duty.pace.bursts, now_ns)) {
        allocations->cycle.bursts++;
        allocations->cycle.starving |= balance_withheld(&heap.balances[(heap.caller - 1) % BALANCED_POOLS]) > 0;
    }
    if (!alloc_probes_set_burst(allocations->probes, bursts_next_review(&allocations->bursts) != NEVER_NS))
        allocations->bursts = (struct bursts){0};
}

static uint64_t set_probes(struct allocations *allocations, uint64_t now_ns)
{
    if (!allocations->probes)
        return NEVER_NS;
    if (bursts_need_review(&allocations->bursts, now_ns))
        review_bursts(allocations, now_ns);
    /* Nothing that may wait is done during a burst, since all that time the process crawls. */
    uint64_t review_ns = bursts_next_review(&allocations->bursts);
    if (review_ns != NEVER_NS)
        return review_ns;
    enum alloc_probes_result result =
        alloc_probes_set(allocations->probes, duty_wants_probe(&allocations->duty, now_ns));
    if (result == ALLOC_PROBES_DELAYED) {
        allocations->cycle.hindered = true;
        return now_ns + RETRY_NS;
    }
    if (result == ALLOC_PROBES_SET)
        allocations->duty.pace.probed_pid = allocations->process->image.pid;
    if (result == ALLOC_PROBES_FAILED) {
        g_auto(VmView) view = {0};
        if (vm_view_open(&view, allocations->context->loader, allocations->process))
            give_up(allocations, "the uprobes could not be attached; see `rbprof-bpf doctor`, and `ulimit -n`");
        g_clear_pointer(&allocations->probes, alloc_probes_free);
    }
    /* An idle process is not worth a wake-up of its own. */
    return allocations->busy || !allocations->tally.traps ? duty_next_change(&allocations->duty, now_ns) : NEVER_NS;
}

static void enter_skipped(struct allocations *allocations, uint64_t count, const struct weights_entered *entered)
{
    const struct profiler_context *context = allocations->context;
    context->stats->counts.allocations += entered->allocations + count;
    context->stats->counts.skipped_allocations += count;
    if (count == 0)
        return;
    double slot_bytes = entered->allocations ? (double)entered->bytes / (double)entered->allocations : WALK_SLOT_BYTES;
    row_id row = symbolize_placeholder(context->symbolizer, allocations->process, 0, PLACEHOLDER_SKIPPED);
    builder_add_value(context->builder, row, VALUE_ALLOCATIONS, count);
    builder_add_value(context->builder, row, VALUE_ALLOCATED_BYTES, (uint64_t)((double)count * slot_bytes));
}

/* The kernel compares its count with the VM's at each collection, when neither is moving. */
static void enter_exact(struct allocations *allocations, const struct heap_state *heap)
{
    struct weights_entered entered = weights_enter(allocations->weights, allocations->context->builder, UINT64_MAX, 0);
    uint64_t blind = allocations->blind_until - MIN(allocations->blind_until, heap->tally.allocated_at);
    uint64_t missed = MAX(MAX(heap->tally.missed, blind), allocations->missed);
    enter_skipped(allocations, missed - allocations->missed, &entered);
    allocations->missed = missed;
}

static void enter_sampled(struct allocations *allocations, uint64_t allocated)
{
    uint64_t from = allocations->entered_until;
    uint64_t until = MAX(allocated, from);
    uint64_t seen = until - CLAMP(allocations->blind_until, from, until);
    double grain = repeats_take(allocations->repeats);
    allocations->grain_in_all += grain;
    struct weights_entered entered = weights_enter(allocations->weights, allocations->context->builder, seen, grain);
    enter_skipped(allocations, until - from - MIN(entered.allocations, until - from), &entered);
    allocations->entered_until = until;
    allocations->counted_in_all += seen;
    allocations->raw_in_all += entered.raw;
}

static void note_totals(struct allocations *allocations, struct object_counts objects, uint64_t collections)
{
    double correction = (double)(allocations->counted_in_all + PRIOR_ALLOCATIONS) /
                        (double)(allocations->raw_in_all + PRIOR_ALLOCATIONS);
    /* A young program's weights already follow the VM's count. What they lack is its last moments, and no part of what
     * came before. */
    if (allocations->duty.pace.young)
        correction = 1;
    allocations->growth.last_slots = live_slots(objects);
    allocations->profiled->allocations = (struct allocation_totals){
        .has_heap = true,
        .correction = MIN(correction, LARGEST_CORRECTION),
        .cycle_grain = allocations->grain_in_all / (double)MAX(collections, 1),
        .allocated = objects.allocated,
        .growth = allocations->growth,
    };
}

static void flush(void *state, uint64_t now_ns)
{
    (void)now_ns;
    struct allocations *allocations = state;
    allocations->profiled->allocations.has_heap = false;
    const struct profiler_context *context = allocations->context;
    struct heap_state heap;
    if (!get_heap(allocations, &heap))
        return;
    charge(allocations, &heap);
    if (heap.tally.unsent > allocations->unsent)
        weights_add_lost(allocations->weights,
                         symbolize_placeholder(context->symbolizer, allocations->process, 0, PLACEHOLDER_LOST),
                         heap.tally.unsent - allocations->unsent);
    allocations->unsent = heap.tally.unsent;
    uint64_t unpaid = heap_unpaid(&heap);
    weights_add_unpaid(allocations->weights, unpaid - MIN(unpaid, allocations->unpaid));
    allocations->unpaid = unpaid;

    g_auto(VmView) view = {0};
    bool alive = !heap.finished && vm_view_open(&view, context->loader, allocations->process);
    struct object_counts objects = alive ? view.walk->heap.objects : heap.objects;
    if (allocations->polled.allocated > objects.allocated)
        objects = allocations->polled;
    if (alive)
        note_rss(allocations);
    else if (heap.last_rss_bytes)
        allocations->growth.last_rss_bytes = heap.last_rss_bytes;

    if (context->options->exact && (allocations->probes || heap.tally.reported > 0))
        enter_exact(allocations, &heap);
    else
        enter_sampled(allocations, objects.allocated);
    /* A program that an exec has replaced, as in every child of Kernel#system, leaves no heap to speak of. */
    if (alive || heap.finished)
        note_totals(allocations, objects, heap.seen.all - allocations->first_collections);
}

static void take_record(void *state, struct record_event *event)
{
    struct allocations *allocations = state;
    if (event->header->kind == RECORD_ALLOCATION)
        stack_table_add(allocations->context->stacks, event->sample->stack_key, event->stack->row);
    else if (event->header->kind == RECORD_OBJECT)
        handle_object(allocations, (const struct object_record *)event->header);
}

static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct allocations *allocations = state;
    plan(allocations, allocations->profiled->limits, now_ns);
    profiled_process_publish_pace(allocations->profiled);
    return set_probes(allocations, now_ns);
}

/* Uses the keys that an image's objects have, so that they outlive the generation. */
static void keep_stacks(const struct profiler_context *context, const struct image_id *image)
{
    struct heap_state heap;
    g_autoptr(GArray) objects = loader_read_objects(context->loader, image, &heap);
    if (!objects)
        return;
    for (guint index = 0; index < objects->len; index++)
        stack_table_use(context->stacks, g_array_index(objects, struct tracked_object, index).origin);
    for (size_t index = 0; index < MAX_PENDING; index++)
        stack_table_use(context->stacks, heap.pending[index].stack_key);
}

/* Forgets the stacks that no tracked object needs, and the heaps of forked children that were never taken in. */
static void age_stacks(void *self, uint64_t now_ns)
{
    struct alloc_profiler *profiler = self;
    const struct profiler_context *context = profiler->context;
    g_autoptr(GArray) images = loader_heap_images(context->loader);
    for (guint index = 0; index < images->len; index++) {
        const struct image_id *image = &g_array_index(images, struct image_id, index);
        const struct allocations *known = g_hash_table_lookup(profiler->processes, GUINT_TO_POINTER(image->pid));
        if ((known && known->process->image.born_ns == image->born_ns) || image->born_ns + ORPHAN_HEAP_NS > now_ns)
            keep_stacks(context, image);
        else
            loader_drop_heap(context->loader, image);
    }
    stack_table_age(context->stacks);
    loader_state(context->loader)->origin_generation++;
}

static uint64_t tick(void *self, uint64_t now_ns)
{
    if (stack_table_is_crowded(((struct alloc_profiler *)self)->context->stacks))
        age_stacks(self, now_ns);
    return NEVER_NS;
}

static bool is_wanted(const struct recording_options *options)
{
    return options->allocations;
}

static void *start(const struct profiler_context *context)
{
    struct alloc_profiler profiler = {context, g_hash_table_new(NULL, NULL), parked_probes_new(context->loader),
                                      g_rand_new()};
    return g_memdup2(&profiler, sizeof(profiler));
}

static void stop(void *self)
{
    struct alloc_profiler *profiler = self;
    g_hash_table_unref(profiler->processes);
    parked_probes_free(profiler->parked);
    g_rand_free(profiler->random);
    g_free(profiler);
}

const struct profiler ALLOC_PROFILER = {
    .is_wanted = is_wanted,
    .start = start,
    .tick = tick,
    .close_period = age_stacks,
    .stop = stop,
    .add_process = add_process,
    .take_record = take_record,
    .tick_process = tick_process,
    .flush = flush,
    .remove_process = remove_process,
};
