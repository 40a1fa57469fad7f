#include "profilers/wall/thread_time.h"

#include "shared/control.h"
#include "util/clock.h"

#include <string.h>

#define NO_WAIT UINT32_MAX /* as a number: none has been watched yet */
#define LONG_START_DELAY_NS (MILLISECOND_NS / 2)
#define SHORT_LIFE_NS SECOND_NS

/* Sharing out among few waits would favour short ones, so they are gathered first. */
enum {
    POOL_WAITS = 256,
    SHORT_THREADS_SHARES = 4096,
    MAX_OWED_TICKS = 2,
    SPEEDS = 3, /* of long requests */
    SPEED_RATIO = 4,
};

struct sighting {
    char *holder;
    uint64_t weight_ns;
};

struct thread_time {
    struct profile_builder *builder;
    const struct thread_time_options *options;
    uint64_t until_ns; /* while it has no clock: how far its time has been entered */
    struct thread_clock clock;
    uint64_t entered_ns[PHASE_COUNT];
    uint64_t entered_delay_ns;
    uint64_t entered_waits; /* of those that were skipped */

    row_id cpu_row;      /* the latest */
    uint64_t running_ns; /* these three have no row yet */
    uint64_t preempted_ns;
    struct time_pool skipped;
    uint64_t start_delay_ns;

    struct time_pool in_request; /* only shares: those of the latest wait's request, whose speed is not known yet */
    struct time_pool by_speed[SPEEDS];
    uint64_t placed_ns; /* the clock's skipped time and waits, up to which none is left to move to those pools */
    uint64_t placed_waits;

    uint64_t taken_over_ns; /* by its present Ruby thread, which since then has run for this long, */
    uint64_t ran_ns;
    uint64_t ticks; /* and has had samples that stand for this many ticks */

    struct wait_start wait; /* the latest that was watched */
    bool wait_is_new;       /* it has not been counted */
    char *first_holder;
    GArray *sightings;
    uint64_t owed_gvl_ns; /* what sightings stood for beyond the length of their waits */
};

static void clear_sighting(gpointer sighting)
{
    g_free(((struct sighting *)sighting)->holder);
}

struct thread_time *thread_time_new(struct profile_builder *builder, const struct thread_time_options *options,
                                    uint64_t since_ns)
{
    struct thread_time *thread = g_new(struct thread_time, 1);
    *thread = (struct thread_time){
        .builder = builder,
        .options = options,
        .until_ns = since_ns,
        .cpu_row = ROW_NONE,
        .wait = {.row = ROW_NONE, .number = NO_WAIT},
        .sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting)),
    };
    g_array_set_clear_func(thread->sightings, clear_sighting);
    return thread;
}

void thread_time_free(struct thread_time *thread)
{
    if (!thread)
        return;
    time_pool_clear(&thread->skipped);
    time_pool_clear(&thread->in_request);
    for (size_t speed = 0; speed < SPEEDS; speed++)
        time_pool_clear(&thread->by_speed[speed]);
    g_array_unref(thread->sightings);
    g_free(thread->first_holder);
    g_free(thread);
}

static uint64_t excess(uint64_t value, uint64_t over)
{
    return value > over ? value - over : 0;
}

static row_id credit(struct thread_time *thread, row_id row, uint64_t length_ns, uint64_t end_ns)
{
    row = length_ns ? builder_timed_row(thread->builder, row, end_ns) : ROW_NONE;
    builder_add_value(thread->builder, row, VALUE_WALL_TIME, length_ns);
    return row;
}

/* The chance that user space does not backfill a skipped wait of this length, or below 0. In a request there is a
 * second search, half an interval later, for waits of LONG_REQUEST_NS. */
static double chance_unvisited(const struct thread_time *thread, uint64_t length_ns)
{
    uint64_t visit_ns = thread->options->visit_ns;
    uint64_t found_ns = excess(length_ns, LONG_WAIT_NS);
    if (thread->wait.request)
        found_ns += MIN(excess(length_ns, LONG_REQUEST_NS), excess(visit_ns / 2, LONG_REQUEST_NS - LONG_WAIT_NS));
    return 1 - (double)found_ns / (double)visit_ns;
}

/* How many skipped waits the watched one stands for: (odds - 1) * the chance that a wait of its length is not
 * backfilled. That chance falls from 1 to 0 over one interval of whatever looks for long waits. */
static double skipped_alike(const struct thread_time *thread, uint64_t length_ns)
{
    const struct thread_time_options *options = thread->options;
    double missed = chance_unvisited(thread, length_ns);
    if (thread->wait.state == STATE_WAITING_FOR_GVL)
        missed = MIN(missed, 1 - (double)excess(length_ns, options->gvl_backfilled_ns) / (double)options->tick_ns);
    return (thread->wait.odds - 1) * MAX(missed, 0);
}

static struct time_pool *pool_of_wait(struct thread_time *thread)
{
    return thread->wait.request ? &thread->in_request : &thread->skipped;
}

/* The parts of one wait, as they are entered in order. */
struct parts {
    struct thread_time *thread;
    uint64_t at_ns;
    double alike;
};

static row_id add_part(struct parts *parts, row_id row, uint64_t length_ns)
{
    parts->at_ns += length_ns;
    row = credit(parts->thread, row, length_ns, parts->at_ns);
    time_pool_add_share(pool_of_wait(parts->thread), row, (double)length_ns * parts->alike);
    return row;
}

static void add_gvl_parts(struct parts *parts, uint64_t length_ns, uint64_t sighted_ns)
{
    struct thread_time *thread = parts->thread;
    struct profile_builder *builder = thread->builder;
    uint64_t left_ns = length_ns;
    for (guint index = 0; index + 1 < thread->sightings->len; index++) {
        const struct sighting *sighting = &g_array_index(thread->sightings, struct sighting, index);
        uint64_t part_ns =
            MIN(left_ns, (uint64_t)((double)length_ns * (double)sighting->weight_ns / (double)sighted_ns));
        add_part(parts, builder_row_with_state(builder, thread->wait.row, STATE_WAITING_FOR_GVL, sighting->holder),
                 part_ns);
        left_ns -= part_ns;
    }
    if (thread->sightings->len > 0) {
        g_free(thread->first_holder);
        thread->first_holder =
            g_strdup(g_array_index(thread->sightings, struct sighting, thread->sightings->len - 1).holder);
    }
    add_part(parts, builder_row_with_state(builder, thread->wait.row, STATE_WAITING_FOR_GVL, thread->first_holder),
             left_ns);
}

/* How much of the watched wait's sleep was for the GVL, which comes at its end. */
static uint64_t gvl_part_of(struct thread_time *thread, uint64_t asleep_ns, uint64_t sighted_ns)
{
    if (thread->wait.state == STATE_WAITING_FOR_GVL)
        return asleep_ns;
    bool woken_by_a_thread = thread->wait.state == STATE_WAITING || thread->wait.state == STATE_BLOCKED;
    if (!sighted_ns && !woken_by_a_thread)
        return 0;
    uint64_t owed_ns = thread->owed_gvl_ns + sighted_ns;
    thread->owed_gvl_ns = MIN(excess(owed_ns, asleep_ns), MAX_OWED_TICKS * thread->options->tick_ns);
    return MIN(owed_ns, asleep_ns);
}

/* To get the GVL or a CPU back is the end of another wait, or no wait of the program's at all. */
static row_id counted_row(const struct thread_time *thread, row_id row)
{
    return thread->wait.state == STATE_WAITING_FOR_GVL || thread->wait.state == STATE_WAITING_FOR_CPU ? ROW_NONE : row;
}

/* A wait that is backfilled in the GVL's queue may have begun as any kind, so it stays among the skipped. */
static void count_wait(struct thread_time *thread, row_id row, uint64_t length_ns)
{
    row = counted_row(thread, row);
    builder_add_value(thread->builder, row, VALUE_WAIT_COUNT, 1);
    time_pool_add_wait_share(pool_of_wait(thread), row, (thread->wait.odds - 1) * chance_unvisited(thread, length_ns));
    thread->wait_is_new = false;
}

static void enter_wait(struct thread_time *thread, uint64_t length_ns, uint64_t delay_ns, uint64_t end_ns)
{
    uint64_t sighted_ns = 0;
    for (guint index = 0; index < thread->sightings->len; index++)
        sighted_ns += g_array_index(thread->sightings, struct sighting, index).weight_ns;
    uint64_t asleep_ns = length_ns - delay_ns;
    uint64_t gvl_ns = gvl_part_of(thread, asleep_ns, sighted_ns);

    request_times_extend(builder_request_times(thread->builder), thread->wait.request, end_ns, end_ns);
    struct parts parts = {thread, end_ns - length_ns, skipped_alike(thread, length_ns)};
    row_id row = add_part(&parts, thread->wait.row, asleep_ns - gvl_ns);
    if (thread->wait_is_new && row == ROW_NONE)
        row = builder_timed_row(thread->builder, counted_row(thread, thread->wait.row), parts.at_ns);
    if (thread->wait_is_new)
        count_wait(thread, row, length_ns);
    if (gvl_ns)
        add_gvl_parts(&parts, gvl_ns, sighted_ns);
    if (delay_ns)
        add_part(&parts, builder_row_with_state(thread->builder, thread->wait.row, STATE_WAITING_FOR_CPU, NULL),
                 delay_ns);
    g_array_set_size(thread->sightings, 0);
}

/* For skipped time when no wait was drawn. The thread's latest wait is the nearest that there is. */
static row_id nearest_wait(const struct thread_time *thread)
{
    return thread->wait.row != ROW_NONE ? thread->wait.row
                                        : builder_row_with_state(thread->builder, thread->cpu_row, STATE_UNKNOWN, NULL);
}

/* For a pool that may have no drawn wait. */
static void add_last_resort(struct thread_time *thread, struct time_pool *pool, uint64_t now_ns)
{
    if (!pool->unplaced_ns)
        return;
    row_id row = builder_timed_row(thread->builder, nearest_wait(thread), now_ns);
    time_pool_add_share(pool, row, (double)pool->unplaced_ns * LAST_RESORT_WEIGHT);
    time_pool_add_wait_share(pool, counted_row(thread, row), (double)pool->unplaced_waits * LAST_RESORT_WEIGHT);
}

/* What finds no row among the long requests joins the rest. */
static void share_out_long_requests(struct thread_time *thread)
{
    for (size_t speed = 0; speed < SPEEDS; speed++) {
        time_pool_flush(&thread->by_speed[speed], thread->builder);
        time_pool_move(&thread->by_speed[speed], &thread->skipped);
    }
}

static void share_out_skipped(struct thread_time *thread, uint64_t now_ns)
{
    thread->placed_ns = thread->entered_ns[PHASE_SKIPPED];
    thread->placed_waits = thread->entered_waits;
    time_pool_move(&thread->in_request, &thread->skipped);
    time_pool_flush(&thread->skipped, thread->builder);
    row_id row = thread->skipped.unplaced_ns ? credit(thread, nearest_wait(thread), thread->skipped.unplaced_ns, now_ns)
                                             : ROW_NONE;
    builder_add_value(thread->builder, counted_row(thread, row), VALUE_WAIT_COUNT, thread->skipped.unplaced_waits);
    thread->skipped = (struct time_pool){0};
}

/* The time before the clock began, or while there is none. */
static void enter_unclocked(struct thread_time *thread, enum thread_phase phase, uint64_t until_ns)
{
    uint64_t length_ns = excess(until_ns, thread->until_ns);
    thread->until_ns += length_ns;
    if (phase == PHASE_RUNNING)
        thread->running_ns += length_ns;
    else if (phase != PHASE_COUNT && thread->wait.number == 0)
        enter_wait(thread, length_ns, 0, until_ns);
    else if (phase != PHASE_COUNT)
        thread->skipped.unplaced_ns += length_ns;
}

static uint64_t take_new(uint64_t *entered, uint64_t total)
{
    uint64_t fresh = excess(total, *entered);
    *entered += fresh;
    return fresh;
}

/* A wait changes phase when it is backfilled, and back if the kernel hears of that too late. What has been entered of
 * it under one phase must not be entered again under the other. */
static void move_entered(uint64_t entered_ns[], const uint64_t total_ns[], size_t from, size_t to)
{
    uint64_t moved_ns = MIN(excess(entered_ns[from], total_ns[from]), excess(total_ns[to], entered_ns[to]));
    entered_ns[from] -= moved_ns;
    entered_ns[to] += moved_ns;
}

void thread_time_observe(struct thread_time *thread, const struct thread_clock *clock, uint64_t now_ns)
{
    if (!clock->born_ns || clock->born_ns < thread->clock.born_ns)
        return;
    bool is_new = !thread->clock.born_ns && clock->phase_before == PHASE_COUNT;
    if (!thread->clock.born_ns)
        enter_unclocked(thread, clock->phase_before, clock->born_ns);
    if (clock->born_ns != thread->clock.born_ns) {
        memset(thread->entered_ns, 0, sizeof(thread->entered_ns));
        thread->entered_delay_ns = thread->entered_waits = thread->placed_ns = thread->placed_waits = 0;
    } else if (clock->phase_start_ns < thread->clock.phase_start_ns) {
        return;
    }
    thread->clock = *clock;

    bool backfilled = clock->phase == PHASE_SKIPPED && thread->wait.number == clock->switches;
    size_t present = backfilled ? PHASE_WATCHED : clock->phase;
    uint64_t total_ns[PHASE_COUNT];
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        total_ns[phase] = clock->spent_ns[phase] + (phase == present ? excess(now_ns, clock->phase_start_ns) : 0);
    move_entered(thread->entered_ns, total_ns, PHASE_SKIPPED, PHASE_WATCHED);
    move_entered(thread->entered_ns, total_ns, PHASE_WATCHED, PHASE_SKIPPED);
    uint64_t fresh_ns[PHASE_COUNT];
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        fresh_ns[phase] = take_new(&thread->entered_ns[phase], total_ns[phase]);
    if (is_new && clock->woken_ns >= clock->born_ns + LONG_START_DELAY_NS) {
        thread->start_delay_ns = MIN(clock->woken_ns - clock->born_ns, fresh_ns[PHASE_PREEMPTED]);
        fresh_ns[PHASE_PREEMPTED] -= thread->start_delay_ns;
    }
    thread->running_ns += fresh_ns[PHASE_RUNNING];
    thread->ran_ns += fresh_ns[PHASE_RUNNING];
    thread->preempted_ns += fresh_ns[PHASE_PREEMPTED];
    thread->skipped.unplaced_ns += fresh_ns[PHASE_SKIPPED];
    thread->skipped.unplaced_waits += take_new(&thread->entered_waits, clock->skipped_waits);

    uint64_t delay_ns = take_new(&thread->entered_delay_ns, clock->delay_ns);
    bool still_waiting = present == PHASE_WATCHED && thread->wait.number == clock->switches;
    if (fresh_ns[PHASE_WATCHED])
        enter_wait(thread, fresh_ns[PHASE_WATCHED], MIN(delay_ns, fresh_ns[PHASE_WATCHED]),
                   still_waiting ? now_ns : clock->woken_ns);
    if (time_pool_share_count(pool_of_wait(thread)) >= POOL_WAITS)
        share_out_skipped(thread, now_ns);
}

/* Moves what the clock has gained since `before`, and has not been placed. */
static void move_unplaced(uint64_t *from, uint64_t *to, uint64_t entered, uint64_t before, uint64_t *placed)
{
    uint64_t moved = MIN(*from, excess(entered, MAX(before, *placed)));
    *from -= moved;
    *to += moved;
    *placed = entered;
}

void thread_time_ends_request(struct thread_time *thread, uint64_t number, const struct request_span *span)
{
    uint64_t duration_ns = excess(span->last_ns, span->first_ns);
    bool has_wait = number && thread->wait.request == number;
    struct time_pool own = {0};
    if (has_wait)
        time_pool_move(&thread->in_request, &own);
    if (duration_ns < LONG_REQUEST_NS) {
        time_pool_move(&own, &thread->skipped);
        if (time_pool_share_count(&thread->skipped) >= POOL_WAITS)
            share_out_skipped(thread, span->last_ns);
        return;
    }

    move_unplaced(&thread->skipped.unplaced_ns, &own.unplaced_ns, thread->entered_ns[PHASE_SKIPPED],
                  span->skipped_before_ns, &thread->placed_ns);
    move_unplaced(&thread->skipped.unplaced_waits, &own.unplaced_waits, thread->entered_waits,
                  span->skipped_waits_before, &thread->placed_waits);
    if (has_wait)
        add_last_resort(thread, &own, span->last_ns);
    size_t speed = 0;
    for (uint64_t ratio = duration_ns / LONG_REQUEST_NS; ratio >= SPEED_RATIO && speed + 1 < SPEEDS;
         ratio /= SPEED_RATIO)
        speed++;
    time_pool_move(&own, &thread->by_speed[speed]);
    if (time_pool_share_count(&thread->by_speed[speed]) >= POOL_WAITS)
        time_pool_flush(&thread->by_speed[speed], thread->builder);
}

uint64_t thread_time_take_start_delay(struct thread_time *thread)
{
    uint64_t delay_ns = thread->start_delay_ns;
    thread->start_delay_ns = 0;
    return delay_ns;
}

static void enter_preempted(struct thread_time *thread, row_id row, uint64_t now_ns)
{
    if (thread->preempted_ns)
        credit(thread, builder_row_with_state(thread->builder, row, STATE_WAITING_FOR_CPU, NULL), thread->preempted_ns,
               now_ns);
    thread->preempted_ns = 0;
}

uint64_t thread_time_ran(struct thread_time *thread, row_id row, row_id timed_row, uint32_t ticks, uint64_t now_ns)
{
    uint64_t preempted_ns = thread->preempted_ns;
    thread->ticks += ticks;
    thread->cpu_row = row;
    enter_preempted(thread, row, now_ns - MIN(now_ns, thread->running_ns));
    builder_add_value(thread->builder, timed_row, VALUE_WALL_TIME, thread->running_ns);
    thread->running_ns = 0;
    return preempted_ns;
}

void thread_time_waits(struct thread_time *thread, const struct wait_start *wait)
{
    g_array_set_size(thread->sightings, 0);
    if (wait->request != thread->wait.request)
        time_pool_move(&thread->in_request, &thread->skipped);
    thread->wait = *wait;
    thread->wait_is_new = true;
    thread->entered_waits += wait->found_by_search;
    thread->wait.gvl_holder = NULL;
    if (wait->gvl_holder) {
        g_free(thread->first_holder);
        thread->first_holder = g_strdup(wait->gvl_holder);
    }
}

void thread_time_sighted(struct thread_time *thread, uint32_t number, const char *holder, uint64_t weight_ns)
{
    if (number != thread->wait.number)
        return;
    for (guint index = 0; index < thread->sightings->len; index++) {
        struct sighting *sighting = &g_array_index(thread->sightings, struct sighting, index);
        if (strcmp(sighting->holder, holder) == 0) {
            sighting->weight_ns += weight_ns;
            return;
        }
    }
    struct sighting sighting = {g_strdup(holder), weight_ns};
    g_array_append_val(thread->sightings, sighting);
}

bool thread_time_is_watching(const struct thread_time *thread, uint32_t number)
{
    return thread->wait.number == number;
}

bool thread_time_waits_for_gvl(const struct thread_time *thread, uint32_t *number)
{
    *number = thread->wait.number;
    return thread->wait.state == STATE_WAITING_FOR_GVL && thread->wait.number == thread->clock.switches &&
           (!thread->clock.born_ns || thread->clock.phase != PHASE_RUNNING);
}

static void enter_leftovers(struct thread_time *thread, uint64_t now_ns)
{
    share_out_long_requests(thread);
    share_out_skipped(thread, now_ns);
    if (!thread->running_ns && !thread->preempted_ns)
        return;
    /* A thread that never runs for long may have no CPU sample. It ran near where it waits. */
    row_id row = builder_row_with_state(
        thread->builder, thread->cpu_row != ROW_NONE ? thread->cpu_row : thread->wait.row, STATE_HAD_CPU, NULL);
    uint64_t end_ns = thread->clock.born_ns && thread->clock.phase != PHASE_RUNNING
                          ? MIN(thread->clock.phase_start_ns, now_ns)
                          : now_ns;
    enter_preempted(thread, row, end_ns - MIN(end_ns, thread->running_ns));
    credit(thread, row, thread->running_ns, end_ns);
    thread->running_ns = 0;
}

static void catch_up(struct thread_time *thread, uint64_t now_ns)
{
    struct thread_clock clock = thread->clock;
    if (clock.born_ns)
        thread_time_observe(thread, &clock, now_ns);
    else
        enter_unclocked(thread, thread->wait.number == 0 ? PHASE_WATCHED : PHASE_RUNNING, now_ns);
}

void thread_time_flush(struct thread_time *thread, uint64_t now_ns)
{
    catch_up(thread, now_ns);
    enter_leftovers(thread, now_ns);
}

void short_threads_flush(struct short_threads *threads, struct profile_builder *builder)
{
    time_pool_flush(&threads->skipped, builder);
    time_pool_flush(&threads->running, builder);
    time_pool_flush(&threads->preempted, builder);
}

static void add_restated(struct thread_time *thread, struct time_pool *pool, row_id row, enum thread_state state,
                         double weight, uint64_t now_ns)
{
    if (weight > 0)
        time_pool_add_share(
            pool, builder_timed_row(thread->builder, builder_row_with_state(thread->builder, row, state, NULL), now_ns),
            weight);
}

/* A thread's samples stand for ticks * tick_ns of running. What that exceeds its own running time by is its weight in
 * the pool, which holds the running time of the short threads that had no sample. */
static void pool_running(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns)
{
    row_id row = thread->cpu_row;
    double weight = (double)excess(thread->ticks * thread->options->tick_ns, thread->ran_ns);
    if (row == ROW_NONE && !thread->ticks) {
        row = thread->wait.row;
        weight = (double)(thread->running_ns + thread->preempted_ns) * LAST_RESORT_WEIGHT;
        alike->running.unplaced_ns += thread->running_ns;
        alike->preempted.unplaced_ns += thread->preempted_ns;
        thread->running_ns = thread->preempted_ns = 0;
    }
    add_restated(thread, &alike->running, row, STATE_HAD_CPU, weight, now_ns);
    add_restated(thread, &alike->preempted, row, STATE_WAITING_FOR_CPU, weight, now_ns);
}

static void end_ruby_thread(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns)
{
    if (now_ns < MAX(thread->clock.born_ns, thread->taken_over_ns) + SHORT_LIFE_NS) {
        share_out_long_requests(thread);
        time_pool_move(&thread->in_request, &thread->skipped);
        add_last_resort(thread, &thread->skipped, now_ns);
        time_pool_move(&thread->skipped, &alike->skipped);
        pool_running(thread, alike, now_ns);
    }
    if (time_pool_share_count(&alike->skipped) + time_pool_share_count(&alike->running) >= SHORT_THREADS_SHARES)
        short_threads_flush(alike, thread->builder);
    enter_leftovers(thread, now_ns);
    thread->ran_ns = thread->ticks = 0;
}

void thread_time_end(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns)
{
    catch_up(thread, now_ns);
    end_ruby_thread(thread, alike, now_ns);
}

void thread_time_carry(struct thread_time *thread, const struct profile *earlier, bool kept)
{
    thread->wait_is_new |= !kept;
    thread->cpu_row = builder_copy_row(thread->builder, earlier, thread->cpu_row);
    thread->wait.row = builder_copy_row(thread->builder, earlier, thread->wait.row);
}

void thread_time_reassign(struct thread_time *thread, struct short_threads *alike, uint64_t now_ns)
{
    /* With no row, this is a thread's start, and its first moments go to its first sample. */
    if (thread->cpu_row != ROW_NONE || thread->wait.row != ROW_NONE)
        end_ruby_thread(thread, alike, now_ns);
    else if (thread->wait.number != NO_WAIT)
        share_out_skipped(thread, now_ns); /* which drops them: it waited for a Ruby thread to run */
    thread->cpu_row = thread->wait.row = ROW_NONE;
    thread->taken_over_ns = now_ns;
}
