#include "collect/account.h"

#include "shared/control.h"
#include "util/clock.h"

#include <string.h>

#define NO_WAIT UINT32_MAX /* as a number: none has been watched yet */
#define LONG_START_DELAY_NS (MILLISECOND_NS / 2)
#define SHORT_LIFE_NS SECOND_NS
#define LAST_RESORT_WEIGHT 1e-6 /* for each nanosecond: a row with it counts only if the pool has no sampled one */

/* Sharing out among few waits would favour short ones, so they are gathered first. */
enum {
    POOL_WAITS = 256,
    SHORT_THREADS_SHARES = 4096,
    MAX_OWED_TICKS = 2,
};

struct sighting {
    char *holder;
    uint64_t weight_ns;
};

struct wall_account {
    struct ledger *ledger;
    const struct account_options *options;
    uint64_t until_ns; /* while it has no clock: how far its time has been entered */
    struct thread_clock clock;
    uint64_t entered_ns[PHASE_COUNT];
    uint64_t entered_delay_ns;

    row_id cpu_row;      /* the latest */
    uint64_t running_ns; /* these three have no row yet */
    uint64_t preempted_ns;
    struct time_pool skipped;
    uint64_t start_delay_ns;

    uint64_t taken_over_ns; /* by its present Ruby thread, which since then has run for this long, */
    uint64_t ran_ns;
    uint64_t ticks; /* and has had samples that stand for this many ticks */

    struct wait_start wait; /* the latest that was watched */
    char *first_holder;
    GArray *sightings;
    uint64_t owed_gvl_ns; /* what sightings stood for beyond the length of their waits */
};

static void clear_sighting(gpointer sighting)
{
    g_free(((struct sighting *)sighting)->holder);
}

struct wall_account *wall_account_new(struct ledger *ledger, const struct account_options *options, uint64_t since_ns)
{
    struct wall_account *account = g_new(struct wall_account, 1);
    *account = (struct wall_account){
        .ledger = ledger,
        .options = options,
        .until_ns = since_ns,
        .cpu_row = ROW_NONE,
        .wait = {.row = ROW_NONE, .number = NO_WAIT},
        .sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting)),
    };
    g_array_set_clear_func(account->sightings, clear_sighting);
    return account;
}

void wall_account_free(struct wall_account *account)
{
    if (!account)
        return;
    time_pool_clear(&account->skipped);
    g_array_unref(account->sightings);
    g_free(account->first_holder);
    g_free(account);
}

static uint64_t excess(uint64_t value, uint64_t over)
{
    return value > over ? value - over : 0;
}

static row_id credit(struct wall_account *account, row_id row, uint64_t length_ns, uint64_t end_ns)
{
    row = length_ns ? ledger_at(account->ledger, row, end_ns) : ROW_NONE;
    ledger_credit(account->ledger, row, VALUE_WALL_TIME, length_ns);
    return row;
}

/* How many skipped waits the watched one stands for. Those that are long enough are adopted, and stand for themselves.
 */
static double skipped_alike(const struct wall_account *account, uint64_t length_ns)
{
    const struct account_options *options = account->options;
    double missed = 1 - (double)excess(length_ns, LONG_WAIT_NS) / (double)options->visit_ns;
    if (account->wait.state == STATE_WAITING_FOR_GVL)
        missed = MIN(missed, 1 - (double)excess(length_ns, options->gvl_adopted_ns) / (double)options->tick_ns);
    return (account->wait.odds - 1) * MAX(missed, 0);
}

/* The parts of one wait, as they are entered in order. */
struct parts {
    struct wall_account *account;
    uint64_t at_ns;
    double alike;
};

static void add_part(struct parts *parts, row_id row, uint64_t length_ns)
{
    parts->at_ns += length_ns;
    row = credit(parts->account, row, length_ns, parts->at_ns);
    time_pool_add_share(&parts->account->skipped, row, (double)length_ns * parts->alike);
}

static void add_gvl_parts(struct parts *parts, uint64_t length_ns, uint64_t sighted_ns)
{
    struct wall_account *account = parts->account;
    struct ledger *ledger = account->ledger;
    uint64_t left_ns = length_ns;
    for (guint index = 0; index + 1 < account->sightings->len; index++) {
        const struct sighting *sighting = &g_array_index(account->sightings, struct sighting, index);
        uint64_t part_ns =
            MIN(left_ns, (uint64_t)((double)length_ns * (double)sighting->weight_ns / (double)sighted_ns));
        add_part(parts, ledger_restate(ledger, account->wait.row, STATE_WAITING_FOR_GVL, sighting->holder), part_ns);
        left_ns -= part_ns;
    }
    if (account->sightings->len > 0) {
        g_free(account->first_holder);
        account->first_holder =
            g_strdup(g_array_index(account->sightings, struct sighting, account->sightings->len - 1).holder);
    }
    add_part(parts, ledger_restate(ledger, account->wait.row, STATE_WAITING_FOR_GVL, account->first_holder), left_ns);
}

/* How much of the watched wait's sleep was for the GVL, which comes at its end. */
static uint64_t gvl_part_of(struct wall_account *account, uint64_t asleep_ns, uint64_t sighted_ns)
{
    if (account->wait.state == STATE_WAITING_FOR_GVL)
        return asleep_ns;
    bool woken_by_a_thread = account->wait.state == STATE_WAITING || account->wait.state == STATE_BLOCKED;
    if (!sighted_ns && !woken_by_a_thread)
        return 0;
    uint64_t owed_ns = account->owed_gvl_ns + sighted_ns;
    account->owed_gvl_ns = MIN(excess(owed_ns, asleep_ns), MAX_OWED_TICKS * account->options->tick_ns);
    return MIN(owed_ns, asleep_ns);
}

static void enter_wait(struct wall_account *account, uint64_t length_ns, uint64_t delay_ns, uint64_t end_ns)
{
    uint64_t sighted_ns = 0;
    for (guint index = 0; index < account->sightings->len; index++)
        sighted_ns += g_array_index(account->sightings, struct sighting, index).weight_ns;
    uint64_t asleep_ns = length_ns - delay_ns;
    uint64_t gvl_ns = gvl_part_of(account, asleep_ns, sighted_ns);

    struct parts parts = {account, end_ns - length_ns, skipped_alike(account, length_ns)};
    add_part(&parts, account->wait.row, asleep_ns - gvl_ns);
    if (gvl_ns)
        add_gvl_parts(&parts, gvl_ns, sighted_ns);
    if (delay_ns)
        add_part(&parts, ledger_restate(account->ledger, account->wait.row, STATE_WAITING_FOR_CPU, NULL), delay_ns);
    g_array_set_size(account->sightings, 0);
}

/* For skipped time when no wait was drawn. The thread's latest wait is the nearest that there is. */
static row_id nearest_wait(const struct wall_account *account)
{
    return account->wait.row != ROW_NONE ? account->wait.row
                                         : ledger_restate(account->ledger, account->cpu_row, STATE_UNKNOWN, NULL);
}

static void share_out_skipped(struct wall_account *account, uint64_t now_ns)
{
    time_pool_settle(&account->skipped, account->ledger);
    if (account->skipped.unplaced_ns)
        credit(account, nearest_wait(account), account->skipped.unplaced_ns, now_ns);
    account->skipped.unplaced_ns = 0;
}

/* The time before the clock began, or while there is none. */
static void enter_unclocked(struct wall_account *account, enum thread_phase phase, uint64_t until_ns)
{
    uint64_t length_ns = excess(until_ns, account->until_ns);
    account->until_ns += length_ns;
    if (phase == PHASE_RUNNING)
        account->running_ns += length_ns;
    else if (phase != PHASE_COUNT && account->wait.number == 0)
        enter_wait(account, length_ns, 0, until_ns);
    else if (phase != PHASE_COUNT)
        account->skipped.unplaced_ns += length_ns;
}

static uint64_t take_new(uint64_t *entered, uint64_t total)
{
    uint64_t fresh = excess(total, *entered);
    *entered += fresh;
    return fresh;
}

/* A wait changes phase when it is adopted, and back if the kernel hears of that too late. What has been entered of it
 * under one phase must not be entered again under the other. */
static void move_entered(uint64_t entered_ns[], const uint64_t total_ns[], size_t from, size_t to)
{
    uint64_t moved_ns = MIN(excess(entered_ns[from], total_ns[from]), excess(total_ns[to], entered_ns[to]));
    entered_ns[from] -= moved_ns;
    entered_ns[to] += moved_ns;
}

void wall_account_observe(struct wall_account *account, const struct thread_clock *clock, uint64_t now_ns)
{
    if (!clock->born_ns || clock->born_ns < account->clock.born_ns)
        return;
    bool is_new = !account->clock.born_ns && clock->phase_before == PHASE_COUNT;
    if (!account->clock.born_ns)
        enter_unclocked(account, clock->phase_before, clock->born_ns);
    if (clock->born_ns != account->clock.born_ns) {
        memset(account->entered_ns, 0, sizeof(account->entered_ns));
        account->entered_delay_ns = 0;
    } else if (clock->phase_start_ns < account->clock.phase_start_ns) {
        return;
    }
    account->clock = *clock;

    bool adopted = clock->phase == PHASE_SKIPPED && account->wait.number == clock->switches;
    size_t present = adopted ? PHASE_WATCHED : clock->phase;
    uint64_t total_ns[PHASE_COUNT];
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        total_ns[phase] = clock->spent_ns[phase] + (phase == present ? excess(now_ns, clock->phase_start_ns) : 0);
    move_entered(account->entered_ns, total_ns, PHASE_SKIPPED, PHASE_WATCHED);
    move_entered(account->entered_ns, total_ns, PHASE_WATCHED, PHASE_SKIPPED);
    uint64_t fresh_ns[PHASE_COUNT];
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        fresh_ns[phase] = take_new(&account->entered_ns[phase], total_ns[phase]);
    if (is_new && clock->woken_ns >= clock->born_ns + LONG_START_DELAY_NS) {
        account->start_delay_ns = MIN(clock->woken_ns - clock->born_ns, fresh_ns[PHASE_PREEMPTED]);
        fresh_ns[PHASE_PREEMPTED] -= account->start_delay_ns;
    }
    account->running_ns += fresh_ns[PHASE_RUNNING];
    account->ran_ns += fresh_ns[PHASE_RUNNING];
    account->preempted_ns += fresh_ns[PHASE_PREEMPTED];
    account->skipped.unplaced_ns += fresh_ns[PHASE_SKIPPED];

    uint64_t delay_ns = take_new(&account->entered_delay_ns, clock->delay_ns);
    bool still_waiting = present == PHASE_WATCHED && account->wait.number == clock->switches;
    if (fresh_ns[PHASE_WATCHED])
        enter_wait(account, fresh_ns[PHASE_WATCHED], MIN(delay_ns, fresh_ns[PHASE_WATCHED]),
                   still_waiting ? now_ns : clock->woken_ns);
    if (time_pool_share_count(&account->skipped) >= POOL_WAITS)
        share_out_skipped(account, now_ns);
}

const struct thread_clock *wall_account_clock(const struct wall_account *account)
{
    return &account->clock;
}

uint64_t wall_account_take_start_delay(struct wall_account *account)
{
    uint64_t delay_ns = account->start_delay_ns;
    account->start_delay_ns = 0;
    return delay_ns;
}

uint64_t wall_account_preempted_ns(const struct wall_account *account)
{
    return account->preempted_ns;
}

static void enter_preempted(struct wall_account *account, row_id row, uint64_t now_ns)
{
    if (account->preempted_ns)
        credit(account, ledger_restate(account->ledger, row, STATE_WAITING_FOR_CPU, NULL), account->preempted_ns,
               now_ns);
    account->preempted_ns = 0;
}

void wall_account_ran(struct wall_account *account, row_id row, row_id timed_row, uint32_t ticks, uint64_t now_ns)
{
    account->ticks += ticks;
    account->cpu_row = row;
    enter_preempted(account, row, now_ns - MIN(now_ns, account->running_ns));
    ledger_credit(account->ledger, timed_row, VALUE_WALL_TIME, account->running_ns);
    account->running_ns = 0;
}

void wall_account_waits(struct wall_account *account, const struct wait_start *wait)
{
    g_array_set_size(account->sightings, 0);
    account->wait = *wait;
    account->wait.gvl_holder = NULL;
    if (wait->gvl_holder) {
        g_free(account->first_holder);
        account->first_holder = g_strdup(wait->gvl_holder);
    }
}

void wall_account_sighted(struct wall_account *account, uint32_t number, const char *holder, uint64_t weight_ns)
{
    if (number != account->wait.number)
        return;
    for (guint index = 0; index < account->sightings->len; index++) {
        struct sighting *sighting = &g_array_index(account->sightings, struct sighting, index);
        if (strcmp(sighting->holder, holder) == 0) {
            sighting->weight_ns += weight_ns;
            return;
        }
    }
    struct sighting sighting = {g_strdup(holder), weight_ns};
    g_array_append_val(account->sightings, sighting);
}

bool wall_account_is_watching(const struct wall_account *account, uint32_t number)
{
    return account->wait.number == number;
}

bool wall_account_waits_for_gvl(const struct wall_account *account, uint32_t *number)
{
    *number = account->wait.number;
    return account->wait.state == STATE_WAITING_FOR_GVL && account->wait.number == account->clock.switches &&
           (!account->clock.born_ns || account->clock.phase != PHASE_RUNNING);
}

static void enter_leftovers(struct wall_account *account, uint64_t now_ns)
{
    share_out_skipped(account, now_ns);
    if (!account->running_ns && !account->preempted_ns)
        return;
    /* A thread that never runs for long may have no CPU sample. It ran near where it waits. */
    row_id row = ledger_restate(account->ledger, account->cpu_row != ROW_NONE ? account->cpu_row : account->wait.row,
                                STATE_HAD_CPU, NULL);
    uint64_t end_ns = account->clock.born_ns && account->clock.phase != PHASE_RUNNING
                          ? MIN(account->clock.phase_start_ns, now_ns)
                          : now_ns;
    enter_preempted(account, row, end_ns - MIN(end_ns, account->running_ns));
    credit(account, row, account->running_ns, end_ns);
    account->running_ns = 0;
}

static void catch_up(struct wall_account *account, uint64_t now_ns)
{
    struct thread_clock clock = account->clock;
    if (clock.born_ns)
        wall_account_observe(account, &clock, now_ns);
    else
        enter_unclocked(account, account->wait.number == 0 ? PHASE_WATCHED : PHASE_RUNNING, now_ns);
}

void wall_account_settle(struct wall_account *account, uint64_t now_ns)
{
    catch_up(account, now_ns);
    enter_leftovers(account, now_ns);
}

void short_threads_settle(struct short_threads *threads, struct ledger *ledger)
{
    time_pool_settle(&threads->skipped, ledger);
    time_pool_settle(&threads->running, ledger);
    time_pool_settle(&threads->preempted, ledger);
}

static void add_restated(struct wall_account *account, struct time_pool *pool, row_id row, enum thread_state state,
                         double weight, uint64_t now_ns)
{
    if (weight > 0)
        time_pool_add_share(pool, ledger_at(account->ledger, ledger_restate(account->ledger, row, state, NULL), now_ns),
                            weight);
}

/* Samples stand for ticks * tick_ns of running. What a sampled thread lacks of that was run by threads with none. */
static void pool_running(struct wall_account *account, struct short_threads *alike, uint64_t now_ns)
{
    row_id row = account->cpu_row;
    double weight = (double)excess(account->ticks * account->options->tick_ns, account->ran_ns);
    if (row == ROW_NONE && !account->ticks) {
        row = account->wait.row;
        weight = (double)(account->running_ns + account->preempted_ns) * LAST_RESORT_WEIGHT;
        alike->running.unplaced_ns += account->running_ns;
        alike->preempted.unplaced_ns += account->preempted_ns;
        account->running_ns = account->preempted_ns = 0;
    }
    add_restated(account, &alike->running, row, STATE_HAD_CPU, weight, now_ns);
    add_restated(account, &alike->preempted, row, STATE_WAITING_FOR_CPU, weight, now_ns);
}

static void end_ruby_thread(struct wall_account *account, struct short_threads *alike, uint64_t now_ns)
{
    if (now_ns < MAX(account->clock.born_ns, account->taken_over_ns) + SHORT_LIFE_NS) {
        if (account->skipped.unplaced_ns)
            time_pool_add_share(&account->skipped, ledger_at(account->ledger, nearest_wait(account), now_ns),
                                (double)account->skipped.unplaced_ns * LAST_RESORT_WEIGHT);
        time_pool_move(&account->skipped, &alike->skipped);
        pool_running(account, alike, now_ns);
    }
    if (time_pool_share_count(&alike->skipped) + time_pool_share_count(&alike->running) >= SHORT_THREADS_SHARES)
        short_threads_settle(alike, account->ledger);
    enter_leftovers(account, now_ns);
    account->ran_ns = account->ticks = 0;
}

void wall_account_end(struct wall_account *account, struct short_threads *alike, uint64_t now_ns)
{
    catch_up(account, now_ns);
    end_ruby_thread(account, alike, now_ns);
}

void wall_account_carry(struct wall_account *account, const struct profile *earlier)
{
    account->cpu_row = ledger_carry(account->ledger, earlier, account->cpu_row);
    account->wait.row = ledger_carry(account->ledger, earlier, account->wait.row);
}

void wall_account_change_hands(struct wall_account *account, struct short_threads *alike, uint64_t now_ns)
{
    /* With no row, this is a thread's start, and its first moments go to its first sample. */
    if (account->cpu_row != ROW_NONE || account->wait.row != ROW_NONE)
        end_ruby_thread(account, alike, now_ns);
    else if (account->wait.number != NO_WAIT)
        share_out_skipped(account, now_ns); /* which drops them: it waited for a Ruby thread to run */
    account->cpu_row = account->wait.row = ROW_NONE;
    account->taken_over_ns = now_ns;
}
