#include "profilers/alloc/alloc_profiler.h"

#include "proc/procfs.h"
#include "profilers/alloc/alloc_probes.h"
#include "profilers/alloc/duty_cycle.h"
#include "profilers/alloc/gc_storm.h"
#include "profilers/alloc/malloc_probes.h"
#include "profilers/alloc/weights.h"
#include "ruby/symbols/object_labels.h"
#include "sample/overdispersion.h"

#define ORPHAN_HEAP_NS (10 * SECOND_NS)
#define TRAPS_WORTH_TIMING_NS (2 * MILLISECOND_NS)
#define RETRY_NS (10 * MILLISECOND_NS)
#define TRACE_CHECK_NS (2 * MILLISECOND_NS)
#define LONGEST_TRACE_NS (50 * MILLISECOND_NS) /* for a process that has stopped allocating, or waits for a CPU */

enum {
    /* The live heap's correction is (VM's count + this) / (sum of weights + this), so near 1 while both are small. */
    PRIOR_ALLOCATIONS = 100 * 1000,
    CROWD = 64, /* processes, beyond which a quiet one has no probes in malloc */
};

struct alloc_profiler {
    const struct profiler_context *context;
    GHashTable *processes; /* pid → struct allocations, borrowed */
    struct parked_probes parked;
    struct malloc_catalog *mallocs;
    GRand *random;
};

/* One process. */
struct allocations {
    struct alloc_profiler *profiler;
    struct profiled_process *profiled;
    const struct profiler_context *context;
    struct tracked_process *process;
    struct alloc_probes *probes;         /* NULL if they cannot be had */
    struct malloc_probes *malloc_probes; /* NULL if it lacks stacks */
    bool lacks_stacks;                   /* no probe is on its allocator */
    bool refused;                        /* since it was added */
    bool lacks_heap;                     /* the kernel had no room for its state, so only the VM's counts are known */
    struct weights *weights;
    struct overdispersion *overdispersion;
    struct window_spread *windows;
    struct duty duty;
    struct gc_storm storm;
    bool skips_minors;         /* now */
    bool delayed;              /* as in struct cycle */
    bool busy;                 /* it allocated in the last cycle */
    bool trace_changed;        /* the kernel has asked for a full trace, or for its end; or it has seen a flood */
    uint64_t trace_until_ns;   /* 0 outside one */
    struct heap_totals totals; /* these two are from the start of the cycle */
    uint64_t allocated;
    uint64_t charged_ns;
    uint64_t charged_buffer_ns; /* the part of it for large buffers */

    struct object_counts polled; /* without stacks, the VM's latest counts */
    uint64_t entered_until;      /* the VM's count */
    uint64_t blind_until;        /* its count when the probes were attached */
    uint64_t missed;             /* these three are the kernel's totals, as far as they have been entered */
    uint64_t unsent;
    uint64_t withheld;
    uint64_t counted_in_all; /* these two give the live heap's correction */
    uint64_t raw_in_all;
    double dispersion_in_all; /* the sum of the periods', since the VM's count of collections was first_collections */
    uint64_t first_collections;
    struct growth growth;
};

static uint64_t live_slots(struct object_counts objects)
{
    return objects.allocated - MIN(objects.freed, objects.allocated);
}

/* The allocations that the kernel has seen so far. In a forked child it has been counting since the fork. */
static uint64_t heap_counted(const struct heap_state *heap)
{
    uint64_t counted = heap->totals.reported;
    for (size_t index = 0; index < MAX_PENDING; index++)
        counted += heap->pending[index].address != 0;
    return counted;
}

static void give_up(struct allocations *allocations, const char *reason)
{
    allocations->lacks_stacks = true;
    g_clear_pointer(&allocations->malloc_probes, malloc_probes_free);
    refusals_add(allocations->context->stats->unprobed, allocations->process->image.pid, reason);
}

static bool get_heap(const struct allocations *allocations, struct heap_state *heap)
{
    if (allocations->lacks_heap)
        *heap = (struct heap_state){0};
    return allocations->lacks_heap || loader_get_heap(allocations->context->loader, &allocations->process->image, heap);
}

/* A child that has already ended has no RSS in /proc, and would seem to have grown from 0. */
static uint64_t first_rss(const struct tracked_process *process, const struct heap_state *heap)
{
    return heap->finished_ns ? heap->last_rss_bytes : procfs_rss((pid_t)process->image.pid);
}

static const struct malloc_probes *malloc_probes_of_parent(const struct alloc_profiler *profiler,
                                                           const struct tracked_process *process)
{
    const struct allocations *parent = g_hash_table_lookup(profiler->processes, GUINT_TO_POINTER(process->parent.pid));
    return process->forked && parent && same_image(&parent->process->image, &process->parent) ? parent->malloc_probes
                                                                                              : NULL;
}

static uint64_t tick_process(void *state, uint64_t now_ns);

/* If the process was seen to start, what it allocated before the probes were in counts as skipped. NULL, with a note in
 * the stats, if its VM's counts cannot be had. */
static void *add_process(void *self, struct profiled_process *profiled)
{
    struct alloc_profiler *profiler = self;
    const struct profiler_context *context = profiler->context;
    struct tracked_process *process = profiled->tracked;
    const char *refusal = ruby_process_allocation_problem(process->ruby, context->options->exact);
    if (refusal) {
        refusals_add(context->stats->unprobed, process->image.pid, refusal);
        return NULL;
    }
    g_autoptr(Walk) vm = profiler_open_vm(context, process);
    struct heap_state heap;
    /* A forked child has been given one by the kernel. */
    bool has_heap = loader_get_heap(context->loader, &process->image, &heap);
    if (!has_heap) {
        if (!vm && !process->just_executed)
            return NULL;
        /* A new process of a known binary may have no VM yet, and then has counted nothing. */
        heap = (struct heap_state){0};
        if (vm) {
            heap.totals.allocated_at = process->just_executed ? 0 : vm->heap.objects.allocated;
            heap.objects = vm->heap.objects;
            heap.first_allocated = vm->heap.objects.allocated;
            heap.seen = vm->heap.marked;
        }
        has_heap = loader_add_heap(context->loader, &process->image, &heap);
    }
    g_autoptr(GError) problem = NULL;

    struct allocations *allocations = g_new(struct allocations, 1);
    bool from_nothing = heap.totals.allocated_at == 0;
    *allocations = (struct allocations){
        .profiler = profiler,
        .profiled = profiled,
        .context = context,
        .process = process,
        .probes = has_heap ? alloc_probes_new(context, &profiler->parked, process, &problem) : NULL,
        .lacks_heap = !has_heap,
        .weights = weights_new(),
        .overdispersion = overdispersion_new(),
        .windows = window_spread_new(),
        .first_collections = heap.seen.all,
        .allocated = heap.objects.allocated,
        .entered_until = heap.totals.allocated_at,
        .blind_until = vm ? vm->heap.objects.allocated - heap_counted(&heap) : 0,
        .growth = {.image = process->image,
                   .first_slots = from_nothing ? 0 : live_slots(heap.objects),
                   .first_rss_bytes = from_nothing ? 0 : first_rss(process, &heap)},
    };
    duty_init(&allocations->duty, process->just_executed, loader_detach_at_once(context->loader), monotonic_ns());
    if (!has_heap || problem)
        give_up(allocations, has_heap ? problem->message : "there are too many processes; narrow the target");
    else
        allocations->malloc_probes =
            malloc_probes_new(profiler->mallocs, profiled, malloc_probes_of_parent(profiler, process));
    if (allocations->malloc_probes && !context->options->exact && g_hash_table_size(profiler->processes) >= CROWD)
        malloc_probes_stand_by(allocations->malloc_probes);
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
    malloc_probes_free(allocations->malloc_probes);
    loader_drop_heap(allocations->context->loader, &allocations->process->image);
    weights_free(allocations->weights);
    overdispersion_free(allocations->overdispersion);
    window_spread_free(allocations->windows);
    g_free(allocations);
}

static row_id row_of_origin(struct allocations *allocations, const struct object_record *record)
{
    const struct profiler_context *context = allocations->context;
    /* The origin of a request with no known owner is its stack. */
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
    const char *class = builtin ? builtin : names_text(context->names, record->class_key, RECORD_CLASS);
    row = builder_row_with_class(context->builder, row, class, object_type_name(layout, record->type));
    if (stack != ROW_NONE)
        stack_table_add(context->stacks, record->origin, row);
    return row;
}

static void handle_object(struct allocations *allocations, const struct object_record *record)
{
    if (record->weight == 0) {
        allocations->trace_changed = true;
        allocations->profiled->due_ns = 0;
        duty_note_flood(&allocations->duty, monotonic_ns());
        if (allocations->malloc_probes)
            malloc_probes_note_flood(allocations->malloc_probes, monotonic_ns());
        return;
    }
    const struct profiler_context *context = allocations->context;
    row_id row = row_of_origin(allocations, record);
    if (!record->most_weight) {
        malloc_probes_add_sample(allocations->malloc_probes, context->builder, row, record);
        return;
    }
    weights_add(allocations->weights, row, record->weight, record->most_weight, record->bytes);
    if (!context->options->exact) {
        const struct profile *profile = builder_profile(context->builder);
        const struct allocation_pace *pace = &allocations->duty.pace;
        uint32_t weight = MIN(record->weight, record->most_weight);
        window_spread_set_window(allocations->windows, profile, pace->window, (double)pace->duty / FULL_DUTY);
        window_spread_add(allocations->windows, row, weight);
        overdispersion_add(allocations->overdispersion, overdispersion_site_of(profile, row) + record->type,
                           record->place << 16 | record->slot_bytes, weight);
    }
    context->stats->counts.allocation_samples++;
}

/* Tells whether there has been any cost since the last call. */
static bool charge(struct allocations *allocations, const struct heap_totals *totals)
{
    uint64_t cost_ns = totals->refill_ns + totals->other_ns + totals->buffer_ns - allocations->charged_ns;
    allocations->profiled->costs.buffer_ns += totals->buffer_ns - allocations->charged_buffer_ns;
    allocations->charged_buffer_ns = totals->buffer_ns;
    allocations->profiled->costs.allocation_ns += cost_ns;
    allocations->charged_ns += cost_ns;
    return cost_ns > 0;
}

static struct cycle end_cycle(struct allocations *allocations, const struct heap_state *heap)
{
    struct cycle cycle = {
        .cost_ns = heap->totals.refill_ns - allocations->totals.refill_ns,
        .late_ns = heap->totals.late_ns - allocations->totals.late_ns,
        .refills = heap->totals.refills - allocations->totals.refills,
        .refilled = heap->totals.refilled - allocations->totals.refilled,
        .allocations = heap->objects.allocated - MIN(allocations->allocated, heap->objects.allocated),
        .attach_ns = loader_state(allocations->context->loader)->costs.attach_ns,
        .delayed = allocations->delayed,
    };
    allocations->totals = heap->totals;
    allocations->allocated = heap->objects.allocated;
    allocations->delayed = false;
    return cycle;
}

static void note_rss(struct allocations *allocations)
{
    uint64_t bytes = procfs_rss((pid_t)allocations->process->image.pid);
    if (bytes > 0)
        allocations->growth.last_rss_bytes = bytes;
}

static void plan(struct allocations *allocations, struct limits *limits, uint64_t now_ns)
{
    const struct profiler_context *context = allocations->context;
    struct duty *duty = &allocations->duty;
    struct heap_state heap;
    if (now_ns < duty->cycle_end_ns || !get_heap(allocations, &heap))
        return;
    /* Without samples, only polling keeps the counts of a process whose end no probe sees. */
    g_autoptr(Walk) vm = allocations->lacks_stacks ? profiler_open_vm(context, allocations->process) : NULL;
    if (vm)
        allocations->polled = vm->heap.objects;
    allocations->busy = charge(allocations, &heap.totals) || duty->pace.duty < FULL_DUTY;
    if (allocations->busy && !heap.finished_ns && context->options->heap_every)
        note_rss(allocations);

    if (allocations->charged_ns > TRAPS_WORTH_TIMING_NS && limits->target > 0)
        loader_measure_traps(context->loader);

    /* Where uprobes are removed one by one, each removal holds up the next attachment. */
    uint32_t sweep_ns = allocations->probes && duty->pace.can_trace ? alloc_probes_sweep_ns(allocations->probes) : 0;
    gc_storm_measure(&allocations->storm, heap.seen.all, sweep_ns, sweep_ns ? limits->target : 0, now_ns);
    struct cycle cycle = end_cycle(allocations, &heap);
    gc_storm_add_costs(&allocations->storm, &cycle, (now_ns - duty->budget.updated_ns) * duty->pace.duty / FULL_DUTY);
    duty_plan(duty, context->options->exact ? &(struct allowance){0} : &limits->allocations, &cycle,
              allocations->profiler->random, now_ns);
    limits->pace.allocations = duty->pace;
    context->stats->lowest_duty = MIN(context->stats->lowest_duty, (double)duty->pace.duty / FULL_DUTY);
}

/* Begins or ends a full trace, as shared/sampling/alloc_dealias.h asks. Tells whether one is under way. */
static bool set_trace(struct allocations *allocations, uint64_t now_ns)
{
    if (allocations->trace_changed)
        allocations->trace_until_ns = now_ns + LONGEST_TRACE_NS;
    allocations->trace_changed = false;
    struct heap_state heap;
    bool wanted = now_ns < allocations->trace_until_ns && !allocations->skips_minors && get_heap(allocations, &heap) &&
                  heap.dealias.traps_wanted;
    if (!alloc_probes_set_trace(allocations->probes, wanted))
        allocations->trace_until_ns = 0;
    return allocations->trace_until_ns > 0;
}

static bool wants_minors(struct allocations *allocations, bool is_sampling)
{
    struct heap_state heap;
    if (!allocations->storm.is_on || is_sampling) {
        allocations->storm.last_sampled = 0;
        return true;
    }
    return !allocations->skips_minors && get_heap(allocations, &heap) &&
           gc_storm_awaits_minors(&allocations->storm, &heap);
}

static uint64_t set_probes(struct allocations *allocations, uint64_t now_ns)
{
    if (!allocations->probes)
        return NEVER_NS;
    /* Attaching can block, and would prolong a full trace, in which the process is many times slower. */
    if (set_trace(allocations, now_ns)) {
        allocations->storm.last_sampled = 0;
        return now_ns + TRACE_CHECK_NS;
    }
    struct wanted_probes wanted = {duty_wants_probe(&allocations->duty, now_ns), .in_storm = allocations->storm.is_on};
    bool is_sampling = wanted.refills || malloc_probes_have_window(allocations->malloc_probes, now_ns);
    wanted.minors = wants_minors(allocations, is_sampling);
    enum alloc_probes_result result = alloc_probes_set(allocations->probes, wanted);
    allocations->skips_minors = result == ALLOC_PROBES_SET ? !wanted.minors : allocations->skips_minors;
    allocations->context->stats->skipped_minor_gcs |= allocations->skips_minors;
    if (result == ALLOC_PROBES_DELAYED) {
        allocations->delayed = true;
        return now_ns + RETRY_NS;
    }
    if (result == ALLOC_PROBES_SET)
        allocations->duty.pace.probed_pid = allocations->process->image.pid;
    if (result == ALLOC_PROBES_FAILED) {
        g_autoptr(Walk) vm = profiler_open_vm(allocations->context, allocations->process);
        if (vm && !allocations->lacks_stacks)
            give_up(allocations, "the uprobes could not be attached; see `rbprof-bpf doctor`, and `ulimit -n`");
        g_clear_pointer(&allocations->probes, alloc_probes_free);
    }
    if (wanted.in_storm && wanted.minors && !is_sampling)
        return MIN(now_ns + RETRY_NS, duty_next_change(&allocations->duty, now_ns));
    /* An idle process waits for the recorder's next round, or for a flood of traps. */
    bool is_starting = !allocations->charged_ns && now_ns < allocations->duty.born_ns + DRAIN_INTERVAL_NS;
    return allocations->busy || is_starting ? duty_next_change(&allocations->duty, now_ns) : NEVER_NS;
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

/* totals.missed is the VM's count less the kernel's. It is taken at each collection, when no thread allocates. */
static void enter_exact(struct allocations *allocations, const struct heap_state *heap)
{
    struct weights_entered entered =
        weights_enter(allocations->weights, allocations->context->builder, UINT64_MAX, allocations->windows, 0);
    uint64_t blind = allocations->blind_until - MIN(allocations->blind_until, heap->totals.allocated_at);
    uint64_t missed = MAX(MAX(heap->totals.missed, blind), allocations->missed);
    enter_skipped(allocations, missed - allocations->missed, &entered);
    allocations->missed = missed;
}

static void enter_sampled(struct allocations *allocations, uint64_t allocated)
{
    uint64_t from = allocations->entered_until;
    uint64_t until = MAX(allocated, from);
    uint64_t seen = until - CLAMP(allocations->blind_until, from, until);
    double dispersion = overdispersion_take(allocations->overdispersion);
    struct weights_entered entered =
        weights_enter(allocations->weights, allocations->context->builder, seen, allocations->windows, dispersion);
    allocations->dispersion_in_all += dispersion + entered.window_dispersion;
    window_spread_free(allocations->windows);
    allocations->windows = window_spread_new();
    enter_skipped(allocations, until - from - MIN(entered.allocations, until - from), &entered);
    allocations->entered_until = until;
    allocations->counted_in_all += seen;
    allocations->raw_in_all += entered.raw;
}

static void note_totals(struct allocations *allocations, struct object_counts objects, uint64_t collections)
{
    double correction = (double)(allocations->counted_in_all + PRIOR_ALLOCATIONS) /
                        (double)(allocations->raw_in_all + PRIOR_ALLOCATIONS);
    /* A young program's weights already follow the VM's count. They lack only the allocations since the last window,
     * which must not be spread over older objects. */
    if (allocations->duty.pace.young)
        correction = 1;
    allocations->growth.last_slots = live_slots(objects);
    allocations->profiled->allocations = (struct allocation_totals){
        .has_heap = true,
        .buffers = malloc_probes_totals(allocations->malloc_probes),
        .correction = MIN(correction, LARGEST_CORRECTION),
        .cycle_dispersion = allocations->dispersion_in_all / (double)MAX(collections, 1),
        .allocated = objects.allocated,
        .growth = allocations->growth,
    };
}

/* Once it is, nothing more enters the profile, not even what has been sampled since the last flush. */
static bool is_refused(struct allocations *allocations)
{
    bool exact = allocations->context->options->exact;
    const char *refusal =
        allocations->refused ? NULL : ruby_process_allocation_problem(allocations->process->ruby, exact);
    if (refusal) {
        allocations->refused = true;
        give_up(allocations, refusal);
        g_clear_pointer(&allocations->probes, alloc_probes_free);
    }
    return allocations->refused;
}

static void flush(void *state, uint64_t now_ns)
{
    (void)now_ns;
    struct allocations *allocations = state;
    allocations->profiled->allocations.has_heap = false;
    const struct profiler_context *context = allocations->context;
    struct heap_state heap;
    if (is_refused(allocations) || !get_heap(allocations, &heap))
        return;
    charge(allocations, &heap.totals);
    if (heap.totals.unsent > allocations->unsent)
        weights_add_lost(allocations->weights,
                         symbolize_placeholder(context->symbolizer, allocations->process, 0, PLACEHOLDER_LOST),
                         heap.totals.unsent - allocations->unsent);
    allocations->unsent = heap.totals.unsent;
    uint64_t withheld = dealias_withheld(&heap.dealias);
    weights_add_withheld(allocations->weights, withheld - MIN(withheld, allocations->withheld));
    allocations->withheld = withheld;

    g_autoptr(Walk) vm = heap.finished_ns ? NULL : profiler_open_vm(context, allocations->process);
    struct object_counts objects = vm ? vm->heap.objects : heap.objects;
    if (allocations->polled.allocated > objects.allocated)
        objects = allocations->polled;
    if (vm)
        note_rss(allocations);
    else if (heap.last_rss_bytes)
        allocations->growth.last_rss_bytes = heap.last_rss_bytes;

    if (context->options->exact && ((allocations->probes && !allocations->lacks_stacks) || heap.totals.reported > 0))
        enter_exact(allocations, &heap);
    else
        enter_sampled(allocations, objects.allocated);
    if (allocations->malloc_probes)
        malloc_probes_flush(allocations->malloc_probes, objects.allocated);
    /* A program that an exec has replaced, as in every child of Kernel#system, has no heap to report. */
    if (vm || heap.finished_ns)
        note_totals(allocations, objects, heap.seen.all - allocations->first_collections);
}

static void take_record(void *state, struct record_event *event)
{
    struct allocations *allocations = state;
    if (event->header->kind == RECORD_ALLOCATION)
        stack_table_add(allocations->context->stacks, event->sample->stack_key, event->stack->row);
    else if (event->header->kind == RECORD_OBJECT && !allocations->refused)
        handle_object(allocations, (const struct object_record *)event->header);
}

static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct allocations *allocations = state;
    if (is_refused(allocations))
        return NEVER_NS;
    if (allocations->profiled->is_idle && allocations->profiler->parked.uprobes.length == 0)
        return NEVER_NS;
    plan(allocations, allocations->profiled->limits, now_ns);
    profiled_process_publish_pace(allocations->profiled);
    uint64_t due_ns = set_probes(allocations, now_ns);
    if (!allocations->malloc_probes || allocations->trace_until_ns)
        return due_ns;
    uint64_t malloc_due_ns =
        malloc_probes_tick(allocations->malloc_probes, allocations->profiler->random, &allocations->storm, now_ns);
    /* A window in malloc may have just closed, or be due as soon as it was planned. */
    if (allocations->storm.is_on)
        due_ns = set_probes(allocations, now_ns);
    return MIN(due_ns, malloc_due_ns);
}

/* Marks the keys of an image's objects as used, so that stack_table_age keeps them. */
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
    stack_table_use(context->stacks, heap.buffers.pending.stack_key);
}

/* Forgets the stacks that no tracked object needs, and the heaps of forked children that were never added. */
static void age_stacks(void *self, uint64_t now_ns)
{
    struct alloc_profiler *profiler = self;
    const struct profiler_context *context = profiler->context;
    g_autoptr(GArray) images = loader_heap_images(context->loader);
    for (guint index = 0; index < images->len; index++) {
        const struct image_id *image = &g_array_index(images, struct image_id, index);
        const struct allocations *known = g_hash_table_lookup(profiler->processes, GUINT_TO_POINTER(image->pid));
        if ((known && same_image(&known->process->image, image)) || image->born_ns + ORPHAN_HEAP_NS > now_ns)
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

static void *start(const struct profiler_context *context)
{
    struct alloc_profiler profiler = {context, g_hash_table_new(NULL, NULL), .mallocs = malloc_catalog_new(),
                                      .random = g_rand_new()};
    return g_memdup2(&profiler, sizeof(profiler));
}

static void stop(void *self)
{
    struct alloc_profiler *profiler = self;
    g_hash_table_unref(profiler->processes);
    parked_probes_release(&profiler->parked, profiler->context->loader, 0);
    malloc_catalog_free(profiler->mallocs);
    g_rand_free(profiler->random);
    g_free(profiler);
}

const struct profiler ALLOC_PROFILER = {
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
