/* It sends one request at a time, in the spool's order, and moves its cursor after each. So a crash repeats at most the
 * one in flight. While it backs off it holds no batch, and an outage costs no memory. */
#include "export/delivery/upload_worker.h"

#include "export/backoff.h"
#include "export/delivery/folder.h"
#include "export/http/uploader.h"
#include "util/clock.h"
#include "util/os/log.h"

#include <signal.h>

#define TIDY_INTERVAL_NS (60 * SECOND_NS)

enum {
    MOST_DENIALS = 3 /* in a row, before they are taken as final */
};

struct upload_worker {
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

static void free_worker(gpointer data)
{
    struct upload_worker *worker = data;
    if (worker->cursor)
        cursor_release(worker->cursor);
    folder_free(worker->folder);
    uploader_free(worker->uploader);
    destination_free(worker->destination);
    g_free(worker->description);
    g_mutex_clear(&worker->lock);
    g_cond_clear(&worker->changed);
}

static bool is_set(struct upload_worker *worker, const bool *flag)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&worker->lock);
    return *flag;
}

static void set(struct upload_worker *worker, bool *flag)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&worker->lock);
    *flag = true;
    worker->woken = true;
    g_cond_broadcast(&worker->changed);
}

static void wait_for(struct upload_worker *worker, const bool *flag, uint64_t deadline_ns)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&worker->lock);
    while (!*flag && g_cond_wait_until(&worker->changed, &worker->lock, (gint64)(deadline_ns / 1000)))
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

static void note_failure(struct upload_worker *worker, const struct outcome *outcome)
{
    if (worker->backoff.failures == 0)
        worker->next_failure_warning_ns = 0;
    if (is_news(outcome->cause, &worker->failure_cause, &worker->next_failure_warning_ns))
        log_warning("%s: cannot deliver to %s: %s; profiles wait in the spool, and it will be tried again",
                    worker->destination->name, worker->description, outcome->reason);
    worker->in_trouble = true;
    backoff_fail(&worker->backoff, monotonic_ns(), outcome->retry_after_ns, g_random_double());
}

static void note_loss(struct upload_worker *worker, const struct outcome *outcome)
{
    if (!is_news(outcome->cause, &worker->loss_cause, &worker->next_loss_warning_ns))
        return;
    worker->in_trouble = true;
    if (outcome->fate == FATE_UNREADABLE)
        log_error("%s: dropping profiles that cannot be encoded: %s", worker->destination->name, outcome->reason);
    else
        log_error("%s: %s refused profiles, which will not be sent again: %s", worker->destination->name,
                  worker->description, outcome->reason);
}

static void note_success(struct upload_worker *worker)
{
    if (worker->in_trouble)
        log_info("%s: delivering to %s again", worker->destination->name, worker->description);
    worker->in_trouble = false;
    worker->backoff = (struct backoff){0};
    worker->denials = 0;
}

/* Moves past a request that is done with. A group's parcels count as sent only if all of its requests were. */
static void pass(struct upload_worker *worker, struct position *position, struct consignment size, enum fate fate,
                 struct delivery_counts *counts)
{
    position->request++;
    if (fate != FATE_SENT)
        worker->spoiled = *position;
    if (position->request < size.requests && fate != FATE_UNREADABLE)
        return;
    const struct position *spoiled = &worker->spoiled;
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
static bool send_next(struct upload_worker *worker, const struct batch *batch, struct position *position)
{
    struct parcel_group rest = {(struct parcel *const *)batch->parcels->pdata + position->parcel,
                                batch->parcels->len - position->parcel};
    struct consignment size = {.parcels = 1, .requests = 1};
    struct outcome outcome = worker->folder ? folder_write(worker->folder, rest.parcels[0])
                                            : uploader_send(worker->uploader, rest, position->request, &size);
    if (outcome.fate == FATE_FAILED && is_set(worker, &worker->cancelled))
        return false;

    bool again = outcome.fate == FATE_FAILED || (outcome.fate == FATE_DENIED && worker->denials < MOST_DENIALS);
    struct delivery_counts counts = {.dropped = outcome.evicted, .failed_attempts = outcome.fate != FATE_SENT};
    if (again) {
        worker->denials += outcome.fate == FATE_DENIED;
        note_failure(worker, &outcome);
    } else if (outcome.fate != FATE_SENT) {
        note_loss(worker, &outcome);
    } else if (position->request < size.requests) {
        note_success(worker);
        counts.sent_bytes = outcome.bytes;
        counts.last_success_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    }
    worker->only_refusals &= outcome.fate == FATE_REFUSED || outcome.fate == FATE_DENIED;
    if (!again)
        pass(worker, position, size, outcome.fate, &counts);
    cursor_advance(worker->cursor, *position, &counts);
    return !again;
}

/* False if the next attempt is to wait. */
static bool send_batch(struct upload_worker *worker)
{
    struct position position;
    struct batch *batch = NULL;
    if (!cursor_take(worker->cursor, &batch, &position)) {
        backoff_fail(&worker->backoff, monotonic_ns(), 0, g_random_double());
        return false;
    }
    if (!batch)
        return true;
    bool going = true;
    worker->only_refusals = true;
    while (going && position.parcel < batch->parcels->len)
        going = !is_set(worker, &worker->cancelled) && send_next(worker, batch, &position);
    if (worker->uploader)
        uploader_forget(worker->uploader);
    cursor_put_back(worker->cursor, batch);
    if (!going)
        return false;
    worker->chance = g_random_double();
    /* The fault is then likely the backend's or the key's, and going straight on would throw away a whole backlog. */
    if (worker->only_refusals)
        backoff_fail(&worker->backoff, monotonic_ns(), 0, g_random_double());
    return !worker->only_refusals;
}

/* Sends a batch, or waits. False when it is time to end. */
static bool take_turn(struct upload_worker *worker)
{
    g_mutex_lock(&worker->lock);
    bool flushing = worker->flushing;
    bool cancelled = worker->cancelled;
    struct cursor *cursor = worker->cursor;
    uint64_t delay_ns = worker->folder ? 0 : (uint64_t)((double)worker->jitter_ns * worker->chance);
    if (worker->restarted)
        worker->backoff.until_ns = 0;
    worker->woken = worker->restarted = false;
    g_mutex_unlock(&worker->lock);

    uint64_t added_ns = 0;
    bool waiting = cursor && cursor_peek(cursor, &added_ns);
    if (cancelled || flushing)
        return !cancelled && waiting && send_batch(worker);
    uint64_t now_ns = monotonic_ns();
    uint64_t due_ns = waiting ? MAX(worker->backoff.until_ns, added_ns ? added_ns + delay_ns : 0) : NEVER_NS;
    if (due_ns <= now_ns) {
        send_batch(worker);
        return true;
    }
    if (cursor && worker->folder)
        folder_tidy(worker->folder, clock_ns(CLOCK_REALTIME));
    wait_for(worker, &worker->woken, MIN(due_ns, now_ns + TIDY_INTERVAL_NS));
    return true;
}

static gpointer run(gpointer data)
{
    struct upload_worker *worker = data;
    while (take_turn(worker))
        continue;
    /* Here, since it can wait for a name server. */
    if (worker->uploader)
        uploader_disconnect(worker->uploader);
    set(worker, &worker->ended);
    g_atomic_rc_box_release_full(worker, free_worker);
    return NULL;
}

/* It inherits a mask that blocks every signal, and so do the threads that libcurl starts from it. */
static bool start_thread(struct upload_worker *worker, GError **error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->thread = g_thread_try_new("courier", run, g_atomic_rc_box_acquire(worker), error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!worker->thread)
        g_atomic_rc_box_release(worker);
    return worker->thread != NULL;
}

struct upload_worker *upload_worker_new(const struct destination *destination, GError **error)
{
    struct upload_worker *worker = g_atomic_rc_box_new0(struct upload_worker);
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->changed);
    worker->destination = destination_copy(destination);
    worker->description = destination_describe(destination);
    worker->chance = g_random_double();
    if (destination->kind == DESTINATION_FOLDER)
        worker->folder = folder_new(destination, error);
    else
        worker->uploader = uploader_new(worker->destination, error);
    if ((worker->folder || worker->uploader) && start_thread(worker, error))
        return worker;
    g_atomic_rc_box_release_full(worker, free_worker);
    return NULL;
}

void upload_worker_cancel(struct upload_worker *worker)
{
    set(worker, &worker->cancelled);
    if (worker->uploader)
        uploader_cancel(worker->uploader);
}

void upload_worker_free(struct upload_worker *worker, uint64_t deadline_ns)
{
    upload_worker_cancel(worker);
    upload_worker_wait(worker, deadline_ns);
    if (is_set(worker, &worker->ended))
        g_thread_join(worker->thread);
    else
        g_thread_unref(worker->thread);
    g_atomic_rc_box_release_full(worker, free_worker);
}

const struct destination *upload_worker_destination(const struct upload_worker *worker)
{
    return worker->destination;
}

struct cursor *upload_worker_cursor(const struct upload_worker *worker)
{
    return worker->cursor;
}

void upload_worker_start(struct upload_worker *worker, struct cursor *cursor, uint64_t jitter_ns)
{
    g_mutex_lock(&worker->lock);
    if (!worker->cursor)
        worker->cursor = cursor;
    worker->jitter_ns = jitter_ns;
    g_mutex_unlock(&worker->lock);
    set(worker, &worker->restarted);
}

void upload_worker_wake(struct upload_worker *worker)
{
    set(worker, &worker->woken);
}

void upload_worker_flush(struct upload_worker *worker)
{
    set(worker, &worker->flushing);
}

void upload_worker_wait(struct upload_worker *worker, uint64_t deadline_ns)
{
    wait_for(worker, &worker->ended, deadline_ns);
}
