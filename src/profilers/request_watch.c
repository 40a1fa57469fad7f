#include "profilers/request_watch.h"

#include "proc/tasks.h"
#include "walk/labels/labels.h"
#include "walk/labels/request_marks.h"

#define LOOKS_SHARE 0.25 /* of the overhead target */
#define SHORTEST_ROUND_NS (20 * MILLISECOND_NS)
#define LONGEST_GAP_NS SECOND_NS
#define UNUSED_NS (30 * SECOND_NS) /* after which a place is forgotten */
#define NO_SLOT UINT32_MAX

enum {
    GAPS_IN_AN_AGE = 16, /* a place that has not changed for a time t is next looked at after t / this */
    KEPT_SPANS = 8,      /* for CPU samples, which come up to DRAIN_INTERVAL_NS late */
    MOST_PLACES = 8192,
    MOST_SLOTS = 1024, /* of a larger pool, only those in which a poll has found a request are looked at */
    WINDOW_WORDS = 16,
    COST_ROUNDS = 8, /* over which the cost of a round is averaged */
};

/* One request, as the looks saw it. */
struct span {
    uint64_t object;
    uint64_t after_ns; /* it began after this */
    uint64_t first_ns;
    uint64_t last_ns;  /* 0 until a second look has found it, in a frame that was not popped */
    uint64_t ended_ns; /* it was over by then; NEVER_NS while it lasts */
    uint64_t number;   /* 0 until a sample has found it */
};

struct place {
    struct request_mark mark; /* in a fiber's slot, top_frame_pointer is 0 until the request's fiber is known */
    uint32_t slot;
    uint64_t popped; /* the object that a slot's frame was left with */
    struct span present;
    struct span kept[KEPT_SPANS];
    uint32_t kept_count;
    uint64_t looked_ns;
    uint64_t used_ns;
};

struct request_watch {
    struct profiled_process *process;
    GHashTable *places; /* by mark.place */
    uint64_t due_ns;
    double round_cost_ns;
    uint64_t cpu_ns; /* the process's, before the last round */
    uint64_t quiet_since_ns;

    uint64_t spread_offset; /* in a fiber's VM stack, of the place that the first `spread_slots` were given */
    uint32_t spread_slots;
};

struct request_watch *request_watch_new(struct profiled_process *process)
{
    struct request_watch watch = {process, g_hash_table_new_full(NULL, NULL, NULL, g_free), .due_ns = NEVER_NS};
    return g_memdup2(&watch, sizeof(watch));
}

void request_watch_free(struct request_watch *watch)
{
    g_hash_table_unref(watch->places);
    g_free(watch);
}

uint64_t request_watch_due_ns(const struct request_watch *watch)
{
    return watch->due_ns;
}

static struct place *place_at(const struct request_watch *watch, uint64_t address)
{
    return g_hash_table_lookup(watch->places, GSIZE_TO_POINTER(address));
}

/* NULL if there are too many. */
static struct place *add_place(struct request_watch *watch, const struct request_mark *mark, uint32_t slot,
                               uint64_t now_ns)
{
    struct place *place = place_at(watch, mark->place);
    if (place || g_hash_table_size(watch->places) >= MOST_PLACES)
        return place;
    place = g_new(struct place, 1);
    *place = (struct place){*mark, slot, .present.first_ns = now_ns, .used_ns = now_ns};
    g_hash_table_insert(watch->places, GSIZE_TO_POINTER(mark->place), place);
    watch->due_ns = MIN(watch->due_ns, now_ns + SHORTEST_ROUND_NS);
    return place;
}

static void report(const struct request_watch *watch, const struct place *place, const struct span *span)
{
    const struct profiler_context *context = watch->process->context;
    request_times_extend(builder_request_times(context->builder), span->number, span->first_ns, span->last_ns);
    if (span->number && span->ended_ns != NEVER_NS)
        requests_end(symbolizer_requests(context->symbolizer), watch->process->tracked->image.pid, place->mark.place,
                     span->number, span->ended_ns);
}

/* What the place holds at `now_ns`. */
static void see(const struct request_watch *watch, struct place *place, uint64_t object, uint64_t now_ns)
{
    struct span *span = &place->present;
    if (object != span->object) {
        span->ended_ns = now_ns;
        report(watch, place, span);
        if (span->last_ns > span->first_ns)
            place->kept[place->kept_count++ % KEPT_SPANS] = *span;
        *span = (struct span){object, place->looked_ns, now_ns, .ended_ns = NEVER_NS};
    } else if (object && (place->slot == NO_SLOT || place->mark.top_frame_pointer)) {
        span->last_ns = now_ns;
        report(watch, place, span);
    }
    place->looked_ns = now_ns;
    place->used_ns = object ? now_ns : place->used_ns;
}

void request_watch_adopt(struct request_watch *watch, const struct request_clock *clock, uint64_t now_ns)
{
    struct place *place = clock->mark.kind != MARK_NONE ? add_place(watch, &clock->mark, NO_SLOT, now_ns) : NULL;
    if (!place || !clock->object)
        return;
    see(watch, place, clock->object, clock->span.last_ns);
    place->present.first_ns = clock->span.first_ns;
    place->present.number = requests_time(symbolizer_requests(watch->process->context->symbolizer),
                                          watch->process->tracked->image.pid, &clock->span, false);
    place->used_ns = now_ns;
}

/* A server's fibers all keep their requests at one depth, and a new one may take any slot of the pool. */
static void spread(struct request_watch *watch, const struct fiber_pool *pool, const struct request_mark *mark,
                   uint64_t vm_stack, uint64_t now_ns)
{
    uint64_t offset = mark->place - vm_stack;
    if (offset != watch->spread_offset)
        watch->spread_slots = 0;
    watch->spread_offset = offset;
    for (uint32_t slot = watch->spread_slots; !fiber_pool_stack(pool, MOST_SLOTS) && fiber_pool_stack(pool, slot);
         watch->spread_slots = ++slot) {
        struct request_mark copy = *mark;
        copy.place = fiber_pool_stack(pool, slot) + offset;
        copy.top_frame_pointer = 0;
        add_place(watch, &copy, slot, now_ns);
    }
}

void request_watch_note_poll(struct request_watch *watch, struct thread_reader *reader,
                             const struct thread_snapshot *snapshot, uint64_t number)
{
    if (!number || !snapshot->marked)
        return;
    if (snapshot->scheduler_caller != KEY_NONE && mark_is_in_frame(&snapshot->mark))
        spread(watch, thread_reader_fiber_pool(reader), &snapshot->mark, snapshot->vm_stack, snapshot->time_ns);
    struct place *place = add_place(watch, &snapshot->mark, NO_SLOT, snapshot->time_ns);
    if (!place)
        return;
    place->mark = snapshot->mark;
    see(watch, place, snapshot->marked, snapshot->time_ns);
    place->present.number = number;
    report(watch, place, &place->present);
}

void request_watch_note_sample(struct request_watch *watch, const struct sample_record *sample, uint64_t number)
{
    const struct trace_facts *trace = &sample->trace;
    const struct frame_request *request = trace->frames.request.id ? &trace->frames.request : &trace->traced;
    struct place *place = number ? place_at(watch, request->frame) : NULL;
    for (uint32_t index = 0; place && index <= KEPT_SPANS; index++) {
        struct span *span = index < KEPT_SPANS ? &place->kept[index] : &place->present;
        if (sample->time_ns < span->after_ns || sample->time_ns > span->ended_ns ||
            request_id(request->frame, span->object) != request->id)
            continue;
        struct span found = *span;
        found.number = number;
        report(watch, place, &found);
        span->number = span->number ? span->number : number;
    }
}

/* A read is a system call, so the words around one are kept for the rest of a look. */
struct window {
    struct walk *walk;
    uint64_t start; /* 0 while it is empty */
    uint64_t words[WINDOW_WORDS];
};

static uint64_t read_word(void *context, uint64_t address)
{
    struct window *window = context;
    uint64_t start = address - address % sizeof(window->words);
    if (start != window->start)
        window->start = read_into(window->walk, start, window->words, sizeof(window->words)) ? start : 0;
    return window->start ? window->words[(address - start) / WORD] : 0;
}

/* To find a slot's fiber takes several reads, so that waits until two looks in a row have found one object. */
static uint64_t object_in_slot(struct place *place, struct fiber_pool *pool, struct window *window)
{
    const struct ruby_layout *layout = &window->walk->build.layout;
    struct request_mark *mark = &place->mark;
    uint64_t object = object_in_frame(layout, mark, read_word, window);
    if (!is_pointer(object) || object != place->present.object) {
        mark->top_frame_pointer = 0;
        place->popped = object == place->popped ? object : 0;
        return is_pointer(object) && !place->popped ? object : 0;
    }
    uint64_t fiber = mark->top_frame_pointer ? 0 : fiber_pool_look(pool, place->slot).address;
    if (fiber)
        mark->top_frame_pointer = fiber + layout->fiber_ec + layout->ec_frame;
    place->popped = mark_was_popped(mark, read_word, window) ? object : 0;
    return place->popped ? 0 : object;
}

static void look_at(const struct request_watch *watch, struct thread_reader *reader, struct place *place,
                    uint64_t now_ns)
{
    const struct span *span = &place->present;
    bool is_settled = span->object ? span->last_ns != 0 : place->slot != NO_SLOT;
    if (is_settled && place->looked_ns >= watch->quiet_since_ns) {
        see(watch, place, span->object, now_ns);
        return;
    }
    if (is_settled && now_ns < place->looked_ns + MIN((now_ns - span->first_ns) / GAPS_IN_AN_AGE, LONGEST_GAP_NS))
        return;
    struct window window = {.walk = thread_reader_walk(reader)};
    uint64_t object = place->slot != NO_SLOT
                          ? object_in_slot(place, thread_reader_fiber_pool(reader), &window)
                          : object_at_mark(&window.walk->build.layout, &place->mark, read_word, &window);
    /* The profiler may have been held up, and that must not lengthen a request at either end. */
    see(watch, place, object, object == span->object ? MAX(now_ns, place->looked_ns) : monotonic_ns());
}

void request_watch_look(struct request_watch *watch, struct thread_reader *reader, uint64_t now_ns)
{
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* A process that has used no CPU has not changed. */
    uint64_t cpu_ns = process_cpu_ns((pid_t)watch->process->tracked->image.pid);
    watch->quiet_since_ns = cpu_ns == watch->cpu_ns ? MIN(watch->quiet_since_ns, now_ns) : NEVER_NS;
    watch->cpu_ns = cpu_ns;

    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, watch->places); g_hash_table_iter_next(&cursor, NULL, &value);) {
        struct place *place = value;
        if (reader && now_ns < place->used_ns + UNUSED_NS) {
            look_at(watch, reader, place, now_ns);
        } else {
            watch->spread_slots = 0;
            g_hash_table_iter_remove(&cursor);
        }
    }

    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns + POLL_WAKE_NS;
    watch->process->costs.look_ns += cost_ns;
    watch->round_cost_ns += ((double)cost_ns - watch->round_cost_ns) / COST_ROUNDS;
    double target = watch->process->limits->target;
    uint64_t gap_ns = target > 0 ? (uint64_t)(watch->round_cost_ns / (target * LOOKS_SHARE)) : 0;
    watch->due_ns = g_hash_table_size(watch->places) > 0 ? now_ns + MAX(gap_ns, SHORTEST_ROUND_NS) : NEVER_NS;
}
