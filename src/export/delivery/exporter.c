/* A worker sends one request at a time, in the spool's order, and moves its cursor after each. So a crash repeats at
 * most the one in flight. While it backs off it holds no batch, and an outage costs no memory. */
#include "export/delivery/exporter.h"

#include "export/backends/protocol.h"
#include "export/backoff.h"
#include "export/delivery/folder.h"
#include "export/http/http.h"
#include "util/clock.h"
#include "util/os/log.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define TIDY_INTERVAL_NS (60 * SECOND_NS)
#define WIND_DOWN_NS (100 * MILLISECOND_NS) /* for workers to give up their uploads before the deadline */

enum {
    MOST_DENIALS = 3, /* in a row, before they are taken as final */
    STATUS_TOO_LARGE = 413,
    MOST_SMALLER_TRIES = 5,
    LEAST_LIMIT_BYTES = 1024,
};

struct exporter {
    struct spool *spool;
    GPtrArray *workers;
};

/* Counted by reference, since its thread may be stuck in a system call, and outlive the exporter. */
struct upload_worker {
    struct destination *destination;
    char *description;
    struct cursor *cursor;
    struct folder *folder; /* one of these two is NULL */
    struct http *http;
    GThread *thread; /* NULL once it is joined */

    GAsyncQueue *wakeups; /* gets a token for each new batch, and for each change of the four below */
    _Atomic uint64_t jitter_ns;
    atomic_bool resumed;  /* which ends a back-off */
    atomic_bool flushing; /* it no longer waits, and ends when all is sent or an attempt fails */
    atomic_bool stopped;
    GAsyncQueue *ended; /* gets a token when the thread ends */

    /* The rest is the thread's own. */
    struct backoff backoff;
    double jitter_fraction; /* 0 to 1: the next batch waits jitter_fraction * jitter_ns */
    uint32_t denials;
    GHashTable *taken;   /* see struct upload; it outlasts a back-off */
    bool only_refusals;  /* so far, since it took the batch */
    bool failure_logged; /* and no recovery since */
    int failure_cause;
    int loss_cause;
    uint64_t next_failure_warning_ns;
    uint64_t next_loss_warning_ns;
    uint64_t next_size_warning_ns;
    uint64_t next_remark_ns;
};

static void clear_worker(gpointer data)
{
    struct upload_worker *worker = data;
    cursor_release(worker->cursor);
    folder_free(worker->folder);
    http_free(worker->http);
    destination_free(worker->destination);
    g_free(worker->description);
    g_hash_table_unref(worker->taken);
    g_async_queue_unref(worker->wakeups);
    g_async_queue_unref(worker->ended);
}

static bool wait_for_token(GAsyncQueue *queue, uint64_t deadline_ns)
{
    uint64_t now_ns = monotonic_ns();
    return g_async_queue_timeout_pop(queue, (deadline_ns - MIN(now_ns, deadline_ns)) / 1000) != NULL;
}

static void raise_flag(struct upload_worker *worker, atomic_bool *flag)
{
    *flag = true;
    g_async_queue_push(worker->wakeups, worker);
}

/* A failure is logged when its cause changes, and every ten minutes while it stays the same. */
static bool should_log(int cause, int *last_cause, uint64_t *next_warning_ns)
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
    if (should_log(outcome->cause, &worker->failure_cause, &worker->next_failure_warning_ns))
        log_warning("%s: cannot deliver to %s: %s; profiles wait in the spool, and it will be tried again",
                    worker->destination->name, worker->description, outcome->reason);
    worker->failure_logged = true;
    backoff_fail(&worker->backoff, monotonic_ns(), outcome->retry_after_ns, g_random_double());
}

static void note_loss(struct upload_worker *worker, const struct outcome *outcome)
{
    if (!should_log(outcome->cause, &worker->loss_cause, &worker->next_loss_warning_ns))
        return;
    worker->failure_logged = true;
    if (outcome->kind == OUTCOME_UNREADABLE)
        log_error("%s: dropping profiles that cannot be encoded: %s", worker->destination->name, outcome->reason);
    else
        log_error("%s: %s refused profiles, which will not be sent again: %s", worker->destination->name,
                  worker->description, outcome->reason);
}

static void note_success(struct upload_worker *worker)
{
    if (worker->failure_logged)
        log_info("%s: delivering to %s again", worker->destination->name, worker->description);
    worker->failure_logged = false;
    worker->backoff = (struct backoff){0};
    worker->denials = 0;
}

/* The limit may be far above the request's size, or count it uncompressed, so one halving may change nothing. */
static bool shrink(struct upload *upload)
{
    size_t refused_bytes = g_bytes_get_size(upload->body);
    while (upload->limit / 2 >= LEAST_LIMIT_BYTES) {
        upload->limit /= 2;
        if (upload_encode(upload, upload->from, NULL) && g_bytes_get_size(upload->body) < refused_bytes)
            return true;
    }
    return false;
}

static struct outcome post_once(struct upload_worker *worker, struct upload *upload)
{
    g_autoptr(GBytes) answer = NULL;
    struct outcome outcome = http_post(worker->http, upload->headers, upload->body, &answer);
    g_autofree char *message = answer ? upload_read_answer(upload, answer, &outcome) : NULL;
    if (message)
        http_quote(worker->http, &outcome, message, strlen(message));
    if (message && outcome.kind == OUTCOME_SENT && log_is_due(&worker->next_remark_ns))
        log_warning("%s: %s took a profile, with a warning: %s", worker->destination->name, worker->description,
                    outcome.reason);
    return outcome;
}

/* A limit that had to be lowered lasts for one batch, so that one stray 413 does not thin profiles for good. */
static struct outcome post(struct upload_worker *worker, struct upload *upload, struct progress from)
{
    g_autoptr(GError) error = NULL;
    struct outcome outcome = {.kind = OUTCOME_SENT};
    if (!upload_encode(upload, from, &error)) {
        outcome.kind = OUTCOME_UNREADABLE;
        g_strlcpy(outcome.reason, error->message, sizeof(outcome.reason));
    }
    if (!upload->body)
        return outcome;

    uint32_t tries = 0;
    do
        outcome = post_once(worker, upload);
    while (outcome.cause == STATUS_TOO_LARGE && tries++ < MOST_SMALLER_TRIES && shrink(upload));

    if (outcome.cause == STATUS_TOO_LARGE) {
        upload_reset_limit(upload);
    } else if (outcome.kind == OUTCOME_SENT && tries > 0 && log_is_due(&worker->next_size_warning_ns)) {
        log_warning("%s: an upload was too large (HTTP 413), and was taken when thinned; set max_upload_size to %zu "
                    "bytes or less",
                    worker->destination->name, upload->limit);
    }
    return outcome;
}

static struct outcome write_file(struct upload_worker *worker, struct upload *upload, struct progress from)
{
    upload->from = from;
    upload->to = (struct progress){.payload = from.payload + 1};
    return folder_write(worker->folder, upload->batch->pdata[from.payload]);
}

/* Moves past a request that is done with. A payload counts as sent only if all of it was taken. */
static void finish_request(struct upload *upload, struct position *position, enum outcome_kind kind,
                           struct delivery_counts *counts)
{
    if (kind != OUTCOME_SENT)
        upload_give_up(upload);
    for (; position->payload < upload->to.payload; position->payload++) {
        if (kind == OUTCOME_UNREADABLE)
            counts->dropped++;
        else if (upload->refused[position->payload])
            counts->refused++;
        else
            counts->sent++;
    }
    position->request = upload->to.part;
}

/* False if it is to be tried again later. */
static bool send_next(struct upload_worker *worker, struct upload *upload, struct position *position)
{
    struct progress from = {position->payload, position->request};
    struct outcome outcome = worker->folder ? write_file(worker, upload, from) : post(worker, upload, from);
    if (outcome.kind == OUTCOME_FAILED && worker->stopped)
        return false;

    bool again = outcome.kind == OUTCOME_FAILED || (outcome.kind == OUTCOME_DENIED && worker->denials < MOST_DENIALS);
    struct delivery_counts counts = {.dropped = outcome.evicted, .failed_attempts = outcome.kind != OUTCOME_SENT};
    if (outcome.partial) {
        worker->backoff.failures = MIN(worker->backoff.failures, 1);
        counts.last_success_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    }
    if (again) {
        worker->denials += outcome.kind == OUTCOME_DENIED;
        note_failure(worker, &outcome);
    } else if (outcome.kind != OUTCOME_SENT) {
        note_loss(worker, &outcome);
    } else if (outcome.bytes > 0) {
        note_success(worker);
        counts.sent_bytes = outcome.bytes;
        counts.last_success_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    }
    worker->only_refusals &= !outcome.partial && (outcome.kind == OUTCOME_REFUSED || outcome.kind == OUTCOME_DENIED);
    if (!again)
        finish_request(upload, position, outcome.kind, &counts);
    cursor_advance(worker->cursor, *position, &counts);
    return !again;
}

/* False if the next attempt is to wait. */
static bool send_batch(struct upload_worker *worker)
{
    struct position position;
    g_autoptr(GPtrArray) batch = NULL;
    if (!cursor_take(worker->cursor, &batch, &position)) {
        backoff_fail(&worker->backoff, monotonic_ns(), 0, g_random_double());
        return false;
    }
    if (!batch)
        return true;
    g_auto(Upload) upload = upload_for(worker->destination, batch, worker->taken);
    bool going = true;
    worker->only_refusals = true;
    while (going && position.payload < batch->len)
        going = !worker->stopped && send_next(worker, &upload, &position);
    cursor_put_back(worker->cursor);
    if (!going)
        return false;
    g_hash_table_remove_all(worker->taken);
    worker->jitter_fraction = g_random_double();
    /* A wholly refused batch points to the backend or the key; without a back-off the whole backlog would be lost. */
    if (worker->only_refusals)
        backoff_fail(&worker->backoff, monotonic_ns(), 0, g_random_double());
    return !worker->only_refusals;
}

static void send_or_wait(struct upload_worker *worker)
{
    if (atomic_exchange(&worker->resumed, false))
        worker->backoff.until_ns = 0;
    uint64_t delay_ns = worker->folder ? 0 : (uint64_t)((double)worker->jitter_ns * worker->jitter_fraction);
    uint64_t added_ns;
    bool waiting = cursor_peek(worker->cursor, &added_ns);
    uint64_t due_ns = waiting ? MAX(worker->backoff.until_ns, added_ns ? added_ns + delay_ns : 0) : NEVER_NS;
    uint64_t now_ns = monotonic_ns();
    if (due_ns <= now_ns) {
        send_batch(worker);
        return;
    }
    if (worker->folder)
        folder_tidy(worker->folder, clock_ns(CLOCK_REALTIME));
    wait_for_token(worker->wakeups, MIN(due_ns, now_ns + TIDY_INTERVAL_NS));
}

static gpointer run(gpointer data)
{
    struct upload_worker *worker = data;
    g_async_queue_pop(worker->wakeups); /* it must delete nothing in a folder until the whole config is accepted */
    while (!worker->stopped && !worker->flushing)
        send_or_wait(worker);
    for (uint64_t added_ns; !worker->stopped && cursor_peek(worker->cursor, &added_ns) && send_batch(worker);)
        continue;
    /* On this thread, since libcurl's cleanup can block on a DNS lookup. */
    if (worker->http)
        http_disconnect(worker->http);
    g_async_queue_push(worker->ended, worker);
    g_atomic_rc_box_release_full(worker, clear_worker);
    return NULL;
}

/* It inherits a mask that blocks every signal, and so do the threads that libcurl starts from it. */
static bool start_thread(struct upload_worker *worker, GError **error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->thread = g_thread_try_new("upload", run, g_atomic_rc_box_acquire(worker), error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!worker->thread)
        g_atomic_rc_box_release(worker);
    return worker->thread != NULL;
}

/* It does nothing until its first wake-up. */
static struct upload_worker *worker_new(struct spool *spool, const struct destination *destination, GError **error)
{
    struct upload_worker *worker = g_atomic_rc_box_new0(struct upload_worker);
    worker->destination = destination_copy(destination);
    worker->description = destination_describe(destination);
    worker->taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    worker->wakeups = g_async_queue_new();
    worker->ended = g_async_queue_new();
    worker->cursor = cursor_new(spool, destination, worker->wakeups);
    worker->jitter_fraction = g_random_double();
    if (destination->kind == DESTINATION_FOLDER)
        worker->folder = folder_new(destination, error);
    else
        worker->http = http_new(worker->destination, upload_path(destination), error);
    if ((worker->folder || worker->http) && start_thread(worker, error))
        return worker;
    g_atomic_rc_box_release_full(worker, clear_worker);
    return NULL;
}

static void join(struct upload_worker *worker, uint64_t deadline_ns)
{
    if (worker->thread && wait_for_token(worker->ended, deadline_ns))
        g_thread_join(g_steal_pointer(&worker->thread));
}

/* It gives up any upload. */
static void stop(struct upload_worker *worker)
{
    raise_flag(worker, &worker->stopped);
    if (worker->http)
        http_cancel(worker->http);
}

/* Frees the array, and the workers that are not in `kept`. A thread that has not ended by the deadline frees its own.
 */
static void free_workers(GPtrArray *workers, GPtrArray *kept, uint64_t deadline_ns)
{
    for (guint i = 0; i < workers->len; i++) {
        struct upload_worker *worker = workers->pdata[i];
        if (kept && g_ptr_array_find(kept, worker, NULL))
            continue;
        stop(worker);
        join(worker, deadline_ns);
        g_clear_pointer(&worker->thread, g_thread_unref);
        g_atomic_rc_box_release_full(worker, clear_worker);
    }
    g_ptr_array_unref(workers);
}

/* One whose settings have not changed goes on, with its connection and its upload. */
static struct upload_worker *worker_for(const struct exporter *exporter, const struct destination *destination,
                                        GError **error)
{
    for (guint i = 0; i < exporter->workers->len; i++) {
        struct upload_worker *worker = exporter->workers->pdata[i];
        if (destination_equal(worker->destination, destination))
            return worker;
    }
    return worker_new(exporter->spool, destination, error);
}

struct exporter *exporter_new(struct spool *spool)
{
    return g_memdup2(&(struct exporter){spool, g_ptr_array_new()}, sizeof(struct exporter));
}

bool exporter_configure(struct exporter *exporter, const GPtrArray *destinations, uint64_t jitter_ns, GError **error)
{
    GPtrArray *workers = g_ptr_array_new();
    g_autoptr(GPtrArray) cursors = g_ptr_array_new();
    for (guint i = 0; i < destinations->len; i++) {
        struct upload_worker *worker = worker_for(exporter, destinations->pdata[i], error);
        if (!worker) {
            free_workers(workers, exporter->workers, 0);
            return false;
        }
        g_ptr_array_add(workers, worker);
        g_ptr_array_add(cursors, worker->cursor);
    }

    spool_assign(exporter->spool, cursors);
    free_workers(exporter->workers, workers, 0);
    exporter->workers = workers;
    for (guint i = 0; i < workers->len; i++) {
        struct upload_worker *worker = workers->pdata[i];
        worker->jitter_ns = jitter_ns;
        raise_flag(worker, &worker->resumed);
    }
    return true;
}

void exporter_close(struct exporter *exporter, uint64_t deadline_ns)
{
    if (!exporter)
        return;
    struct upload_worker **workers = (struct upload_worker **)exporter->workers->pdata;
    for (guint i = 0; i < exporter->workers->len; i++)
        raise_flag(workers[i], &workers[i]->flushing);
    for (guint i = 0; i < exporter->workers->len; i++) {
        join(workers[i], deadline_ns - MIN(deadline_ns, WIND_DOWN_NS));
        stop(workers[i]);
    }
    free_workers(exporter->workers, NULL, deadline_ns);
    g_free(exporter);
}
