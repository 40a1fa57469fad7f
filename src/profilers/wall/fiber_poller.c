#include "profilers/wall/fiber_poller.h"

#include "proc/tasks.h"
#include "profilers/wall/fiber_draw.h"

#define POLLS_SHARE 0.3 /* of the overhead target */
#define SHORTEST_INTERVAL_NS (10 * MILLISECOND_NS)
#define REST_AFTER_NS (5 * SECOND_NS)

enum {
    LOOKS = 48, /* at slots, in a poll */
    WALKS = 12, /* of the fibers that are found in them */
    UNGOVERNED_FACTOR = 4,
    NEW_LOOKS = 1 << 12,  /* at new slots, between two rounds of the recorder's other work */
    MOST_IDLE_POLLS = 16, /* in a row that repeat the last, while the process uses no CPU */
};

struct parked_row {
    row_id row;
    double fibers;      /* that it stands for */
    uint64_t weight_ns; /* that it has been credited with in this period */
};

struct fiber_poller {
    struct profiled_process *process;
    struct request_watch *requests;
    struct fiber_draw *draw;
    GArray *rows; /* of the last poll */
    uint64_t credited_ns;

    uint64_t start_ns; /* of the interval whose poll is due */
    uint64_t interval_ns;
    uint64_t due_ns;
    uint64_t active_ns; /* when a scheduler or a parked fiber was last seen */
    uint64_t cpu_ns;    /* the process's, before the last poll that read it */
    uint32_t idle_polls;
};

static void plan_interval(struct fiber_poller *poller, uint64_t start_ns, uint64_t length_ns)
{
    poller->start_ns = start_ns;
    poller->interval_ns = length_ns;
    poller->due_ns = start_ns + (uint64_t)(g_random_double() * (double)length_ns);
}

struct fiber_poller *fiber_poller_new(struct profiled_process *process, struct request_watch *requests,
                                      uint64_t since_ns)
{
    struct fiber_poller *poller = g_new(struct fiber_poller, 1);
    *poller = (struct fiber_poller){
        .process = process,
        .requests = requests,
        .draw = fiber_draw_new(g_random_int()),
        .rows = g_array_new(FALSE, FALSE, sizeof(struct parked_row)),
        .due_ns = NEVER_NS,
    };
    fiber_poller_note_scheduler(poller, since_ns);
    return poller;
}

void fiber_poller_free(struct fiber_poller *poller)
{
    if (!poller)
        return;
    fiber_draw_free(poller->draw);
    g_array_unref(poller->rows);
    g_free(poller);
}

uint64_t fiber_poller_due_ns(const struct fiber_poller *poller)
{
    return poller->due_ns;
}

void fiber_poller_note_scheduler(struct fiber_poller *poller, uint64_t seen_ns)
{
    poller->active_ns = MAX(poller->active_ns, seen_ns);
    if (poller->due_ns == NEVER_NS)
        plan_interval(poller, seen_ns, SHORTEST_INTERVAL_NS);
}

static uint64_t squared_ms(uint64_t length_ns)
{
    return (length_ns / MILLISECOND_NS) * (length_ns / MILLISECOND_NS);
}

/* The last poll stands for the time up to the next one's interval, or to the end of a period that comes first. */
void fiber_poller_flush(struct fiber_poller *poller, uint64_t now_ns)
{
    struct profile_builder *builder = poller->process->context->builder;
    for (guint index = 0; now_ns > poller->credited_ns && index < poller->rows->len; index++) {
        struct parked_row *parked = &g_array_index(poller->rows, struct parked_row, index);
        uint64_t length_ns = (uint64_t)((double)(now_ns - poller->credited_ns) * parked->fibers);
        builder_add_value(builder, builder_timed_row(builder, parked->row, now_ns), VALUE_WALL_TIME, length_ns);
        poller->process->context->stats->counts.fiber_ns += length_ns;
        poller->process->context->stats->counts.fiber_square_ms +=
            squared_ms(parked->weight_ns + length_ns) - squared_ms(parked->weight_ns);
        parked->weight_ns += length_ns;
    }
    poller->credited_ns = MAX(poller->credited_ns, now_ns);
}

void fiber_poller_carry(struct fiber_poller *poller, const struct profile *earlier)
{
    for (guint index = 0; index < poller->rows->len; index++) {
        row_id *row = &g_array_index(poller->rows, struct parked_row, index).row;
        *row = builder_copy_row(poller->process->context->builder, earlier, *row);
        g_array_index(poller->rows, struct parked_row, index).weight_ns = 0;
    }
}

static uint64_t look_at(struct fiber_poller *poller, struct fiber_pool *pool, uint32_t slot)
{
    struct pooled_fiber fiber = fiber_pool_look(pool, slot);
    fiber_draw_note(poller->draw, slot, fiber.address, fiber.depth);
    return fiber.address;
}

/* Gives whether all are known now. */
static bool look_at_new_slots(struct fiber_poller *poller, struct fiber_pool *pool)
{
    uint32_t slots = fiber_pool_slots(pool);
    for (uint32_t look = 0; look < NEW_LOOKS && fiber_draw_slots(poller->draw) < slots; look++)
        look_at(poller, pool, fiber_draw_slots(poller->draw));
    return fiber_draw_slots(poller->draw) >= slots;
}

static void add_row(struct fiber_poller *poller, struct thread_reader *reader, const struct thread_snapshot *snapshot,
                    double fibers)
{
    const struct profiler_context *context = poller->process->context;
    g_auto(Symbolized) stack = symbolize_snapshot(context->symbolizer, poller->process->tracked, snapshot);
    request_watch_note_poll(poller->requests, reader, snapshot, stack.request);
    struct parked_row parked = {builder_polled_row(context->builder, stack.row), fibers, 0};
    g_array_append_val(poller->rows, parked);
}

/* A fiber that has ended may keep its slot until the next GC, so a server's few live ones wander through a pool that is
 * mostly empty. A look costs far less than a walk, so many slots are drawn, and a second draw is made among the fibers.
 */
static void read_fibers(struct fiber_poller *poller, struct thread_reader *reader)
{
    struct fiber_pool *pool = thread_reader_fiber_pool(reader);
    uint32_t factor = poller->process->limits->target > 0 ? 1 : UNGOVERNED_FACTOR;
    g_autoptr(GArray) drawn = fiber_draw_take(poller->draw, LOOKS * factor);
    struct {
        uint64_t fiber;
        double weight;
    } found[LOOKS * UNGOVERNED_FACTOR];
    uint32_t count = 0;
    for (guint index = 0; index < drawn->len; index++) {
        const struct drawn_slot *slot = &g_array_index(drawn, struct drawn_slot, index);
        found[count].fiber = look_at(poller, pool, slot->slot);
        found[count].weight = slot->weight;
        count += found[count].fiber != 0;
    }
    uint32_t walks = MIN(count, WALKS * factor);
    uint32_t start = count ? (uint32_t)g_random_int_range(0, (gint32)count) : 0;
    for (uint32_t step = 0; step < walks; step++) {
        uint32_t index = (start + step * count) / walks;
        g_autofree struct thread_snapshot *snapshot = thread_reader_take_fiber(reader, found[index].fiber);
        if (snapshot)
            add_row(poller, reader, snapshot, found[index].weight * count / walks);
    }
}

/* A process that has used no CPU has not changed. It is still read now and then, to draw other fibers. */
static bool last_poll_holds(struct fiber_poller *poller)
{
    uint64_t cpu_ns = process_cpu_ns((pid_t)poller->process->tracked->image.pid);
    poller->idle_polls = cpu_ns == poller->cpu_ns && poller->idle_polls < MOST_IDLE_POLLS ? poller->idle_polls + 1 : 0;
    poller->cpu_ns = cpu_ns;
    return poller->idle_polls > 0;
}

/* The first polls are dear, since they name each frame, so an interval is at most twice the one before. */
static uint64_t interval_for(const struct fiber_poller *poller, uint64_t cost_ns)
{
    double target = poller->process->limits->target;
    double affordable_ns = target > 0 ? (double)cost_ns / (target * POLLS_SHARE) : 0;
    return (uint64_t)CLAMP(affordable_ns, (double)SHORTEST_INTERVAL_NS, 2 * (double)poller->interval_ns);
}

/* A new slot is looked at once, which costs far less than Ruby spent on making it, and does not slow the polls. */
void fiber_poller_poll(struct fiber_poller *poller, struct thread_reader *reader, uint64_t now_ns)
{
    uint64_t end_ns = MAX(poller->start_ns + poller->interval_ns, now_ns); /* a late poll stretches its interval */
    if (reader && !look_at_new_slots(poller, thread_reader_fiber_pool(reader)))
        return;
    uint64_t interval_ns = poller->interval_ns;
    fiber_poller_flush(poller, poller->start_ns);
    if (!last_poll_holds(poller)) {
        uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        g_array_set_size(poller->rows, 0);
        if (reader)
            read_fibers(poller, reader);
        uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns + POLL_WAKE_NS;
        poller->process->costs.poll_ns += cost_ns;
        interval_ns = interval_for(poller, cost_ns);
    }
    plan_interval(poller, end_ns, interval_ns);
    if (poller->rows->len > 0)
        poller->active_ns = now_ns;
    else if (now_ns > poller->active_ns + REST_AFTER_NS)
        poller->due_ns = NEVER_NS;
}
