/* It sends one request at a time, in the spool's order, and moves its cursor after each. So a crash repeats at most the
 * one in flight. While it backs off it holds no batch, and an outage costs no memory. */
#include "export/courier.h"

#include "export/backoff.h"
#include "export/folder.h"
#include "export/uploader.h"
#include "util/clock.h"
#include "util/log.h"

#include <signal.h>

#define TIDY_INTERVAL_NS (60 * SECOND_NS)

enum {
    MOST_DENIALS = 3 /* in a row, before they are taken as final */
};

struct courier {
    struct destination *destination;
    char *description;
    GThread *thread;

    GMutex lock;
    GCond changed;
    struct cursor *cursor;
    uint64_t jitter_ns;
    bool woken;
    bool restarted;
    bool flushing;
    bool cancelled;
    bool ended;

    /* The rest is the thread's own. One of these two is NULL. */
    struct folder *folder;
    struct uploader *uploader;
    struct backoff backoff;
    double chance; /* the next batch's share of the jitter */
    uint32_t denials;
    bool only_refusals;      /* so far, since it took the batch */
    struct position spoiled; /* the last group that had a request refused; its `request` is 0 if there is none */
    bool in_trouble;         /* as far as the log says */
    int failure_cause;
    int loss_cause;
    uint64_t next_failure_warning_ns;
    uint64_t next_loss_warning_ns;
};

static void free_courier(gpointer data)
{
    struct courier *courier = data;
    if (courier->cursor)
        cursor_release(courier->cursor);
    folder_free(courier->folder);
    uploader_free(courier->uploader);
    destination_free(courier->destination);
    g_free(courier->description);
    g_mutex_clear(&courier->lock);
    g_cond_clear(&courier->changed);
}

static bool is_set(struct courier *courier, const bool *flag)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&courier->lock);
    return *flag;
}

static void set(struct courier *courier, bool *flag)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&courier->lock);
    *flag = true;
    courier->woken = true;
    g_cond_broadcast(&courier->changed);
}

static void wait_for(struct courier *courier, const bool *flag, uint64_t deadline_ns)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&courier->lock);
    while (!*flag && g_cond_wait_until(&courier->changed, &courier->lock, (gint64)(deadline_ns / 1000)))
        continue;
}

/* A trouble is logged when it starts or changes, and then now and again. */
static bool is_news(int cause, int *last_cause, uint64_t *next_warning_ns)
{
    if (cause != *last_cause)
        *next_warning_ns = 0;
    *last_cause = cause;
    return log_is_due(next_warning_ns);
}

static void note_failure(struct courier *courier, const struct outcome *outcome)
{
    if (courier->backoff.failures == 0)
        courier->next_failure_warning_ns = 0;
    if (is_news(outcome->cause, &courier->failure_cause, &courier->next_failure_warning_ns))
        log_warning("%s: cannot deliver to %s: %s; profiles wait in the spool, and it will be tried again",
                    courier->destination->name, courier->description, outcome->reason);
    courier->in_trouble = true;
    backoff_fail(&courier->backoff, monotonic_ns(), outcome->retry_after_ns, g_random_double());
}

static void note_loss(struct courier *courier, const struct outcome *outcome)
{
    if (!is_news(outcome->cause, &courier->loss_cause, &courier->next_loss_warning_ns))
        return;
    courier->in_trouble = true;
    if (outcome->fate == FATE_UNREADABLE)
        log_error("%s: dropping profiles that cannot be encoded: %s", courier->destination->name, outcome->reason);
    else
        log_error("%s: %s refused profiles, which will not be sent again: %s", courier->destination->name,
                  courier->description, outcome->reason);
}

static void note_success(struct courier *courier)
{
    if (courier->in_trouble)
        log_info("%s: delivering to %s again", courier->destination->name, courier->description);
    courier->in_trouble = false;
    courier->backoff = (struct backoff){0};
    courier->denials = 0;
}

/* Moves past a request that is done with. A group's parcels count as sent only if all of its requests were. */
static void pass(struct courier *courier, struct position *position, struct consignment size, enum fate fate,
                 struct delivery_counts *counts)
{
    position->request++;
    if (fate != FATE_SENT)
        courier->spoiled = *position;
    if (position->request < size.requests && fate != FATE_UNREADABLE)
        return;
    const struct position *spoiled = &courier->spoiled;
    if (fate == FATE_UNREADABLE)
        counts->dropped += size.parcels;
    else if (spoiled->request > 0 && spoiled->batch == position->batch && spoiled->parcel == position->parcel)
        counts->refused += size.parcels;
    else
        counts->sent += size.parcels;
    position->parcel += size.parcels;
    position->request = 0;
}

/* False if it is to be tried again later. */
static bool send_next(struct courier *courier, const struct batch *batch, struct position *position)
{
    struct parcel_group rest = {(struct parcel *const *)batch->parcels->pdata + position->parcel,
                                batch->parcels->len - position->parcel};
    struct consignment size = {.parcels = 1, .requests = 1};
    struct outcome outcome = courier->folder ? folder_write(courier->folder, rest.parcels[0])
                                             : uploader_send(courier->uploader, rest, position->request, &size);
    if (outcome.fate == FATE_FAILED && is_set(courier, &courier->cancelled))
        return false;

    bool again = outcome.fate == FATE_FAILED || (outcome.fate == FATE_DENIED && courier->denials < MOST_DENIALS);
    struct delivery_counts counts = {.dropped = outcome.evicted, .failed_attempts = outcome.fate != FATE_SENT};
    if (again) {
        courier->denials += outcome.fate == FATE_DENIED;
        note_failure(courier, &outcome);
    } else if (outcome.fate != FATE_SENT) {
        note_loss(courier, &outcome);
    } else if (position->request < size.requests) {
        note_success(courier);
        counts.sent_bytes = outcome.bytes;
        counts.last_success_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    }
    courier->only_refusals &= outcome.fate == FATE_REFUSED || outcome.fate == FATE_DENIED;
    if (!again)
        pass(courier, position, size, outcome.fate, &counts);
    cursor_advance(courier->cursor, *position, &counts);
    return !again;
}

/* False if the next attempt is to wait. */
static bool send_batch(struct courier *courier)
{
    struct position position;
    struct batch *batch = NULL;
    if (!cursor_take(courier->cursor, &batch, &position)) {
        backoff_fail(&courier->backoff, monotonic_ns(), 0, g_random_double());
        return false;
    }
    if (!batch)
        return true;
    bool going = true;
    courier->only_refusals = true;
    while (going && position.parcel < batch->parcels->len)
        going = !is_set(courier, &courier->cancelled) && send_next(courier, batch, &position);
    if (courier->uploader)
        uploader_forget(courier->uploader);
    cursor_put_back(courier->cursor, batch);
    if (!going)
        return false;
    courier->chance = g_random_double();
    /* The fault is then likely the backend's or the key's, and going straight on would throw away a whole backlog. */
    if (courier->only_refusals)
        backoff_fail(&courier->backoff, monotonic_ns(), 0, g_random_double());
    return !courier->only_refusals;
}

/* Sends a batch, or waits. False when it is time to end. */
static bool take_turn(struct courier *courier)
{
    g_mutex_lock(&courier->lock);
    bool flushing = courier->flushing;
    bool cancelled = courier->cancelled;
    struct cursor *cursor = courier->cursor;
    uint64_t delay_ns = courier->folder ? 0 : (uint64_t)((double)courier->jitter_ns * courier->chance);
    if (courier->restarted)
        courier->backoff.until_ns = 0;
    courier->woken = courier->restarted = false;
    g_mutex_unlock(&courier->lock);

    uint64_t added_ns = 0;
    bool waiting = cursor && cursor_peek(cursor, &added_ns);
    if (cancelled || flushing)
        return !cancelled && waiting && send_batch(courier);
    uint64_t now_ns = monotonic_ns();
    uint64_t due_ns = waiting ? MAX(courier->backoff.until_ns, added_ns ? added_ns + delay_ns : 0) : NEVER_NS;
    if (due_ns <= now_ns) {
        send_batch(courier);
        return true;
    }
    if (cursor && courier->folder)
        folder_tidy(courier->folder, clock_ns(CLOCK_REALTIME));
    wait_for(courier, &courier->woken, MIN(due_ns, now_ns + TIDY_INTERVAL_NS));
    return true;
}

static gpointer run(gpointer data)
{
    struct courier *courier = data;
    while (take_turn(courier))
        continue;
    /* Here, since it can wait for a name server. */
    if (courier->uploader)
        uploader_disconnect(courier->uploader);
    set(courier, &courier->ended);
    g_atomic_rc_box_release_full(courier, free_courier);
    return NULL;
}

/* It inherits a mask that blocks every signal, and so do the threads that libcurl starts from it. */
static bool start_thread(struct courier *courier, GError **error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    courier->thread = g_thread_try_new("courier", run, g_atomic_rc_box_acquire(courier), error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!courier->thread)
        g_atomic_rc_box_release(courier);
    return courier->thread != NULL;
}

struct courier *courier_new(const struct destination *destination, GError **error)
{
    struct courier *courier = g_atomic_rc_box_new0(struct courier);
    g_mutex_init(&courier->lock);
    g_cond_init(&courier->changed);
    courier->destination = destination_copy(destination);
    courier->description = destination_describe(destination);
    courier->chance = g_random_double();
    if (destination->kind == DESTINATION_FOLDER)
        courier->folder = folder_new(destination, error);
    else
        courier->uploader = uploader_new(courier->destination, error);
    if ((courier->folder || courier->uploader) && start_thread(courier, error))
        return courier;
    g_atomic_rc_box_release_full(courier, free_courier);
    return NULL;
}

void courier_cancel(struct courier *courier)
{
    set(courier, &courier->cancelled);
    if (courier->uploader)
        uploader_cancel(courier->uploader);
}

void courier_free(struct courier *courier, uint64_t deadline_ns)
{
    courier_cancel(courier);
    courier_wait(courier, deadline_ns);
    if (is_set(courier, &courier->ended))
        g_thread_join(courier->thread);
    else
        g_thread_unref(courier->thread);
    g_atomic_rc_box_release_full(courier, free_courier);
}

const struct destination *courier_destination(const struct courier *courier)
{
    return courier->destination;
}

struct cursor *courier_cursor(const struct courier *courier)
{
    return courier->cursor;
}

void courier_start(struct courier *courier, struct cursor *cursor, uint64_t jitter_ns)
{
    g_mutex_lock(&courier->lock);
    if (!courier->cursor)
        courier->cursor = cursor;
    courier->jitter_ns = jitter_ns;
    g_mutex_unlock(&courier->lock);
    set(courier, &courier->restarted);
}

void courier_wake(struct courier *courier)
{
    set(courier, &courier->woken);
}

void courier_flush(struct courier *courier)
{
    set(courier, &courier->flushing);
}

void courier_wait(struct courier *courier, uint64_t deadline_ns)
{
    wait_for(courier, &courier->ended, deadline_ns);
}
