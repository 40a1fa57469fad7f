#include "export/delivery/exporter.h"

#include "export/delivery/upload_worker.h"
#include "util/clock.h"

#define WIND_DOWN_NS (100 * MILLISECOND_NS) /* for couriers to give up their uploads before the deadline */

struct exporter {
    struct spool *spool;
    GMutex lock; /* for replacing `couriers`, and for other threads to read it */
    GPtrArray *workers;
};

/* Frees those that are not in `kept`, without waiting for them, and the array. */
static void dismiss(GPtrArray *workers, GPtrArray *kept)
{
    for (guint i = 0; i < workers->len; i++) {
        if (!g_ptr_array_find(kept, workers->pdata[i], NULL))
            upload_worker_free(workers->pdata[i], 0);
    }
    g_ptr_array_unref(workers);
}

/* One whose settings have not changed goes on, with its connection and its upload. */
static struct upload_worker *find_or_hire(const struct exporter *exporter, const struct destination *destination,
                                          GError **error)
{
    for (guint i = 0; i < exporter->workers->len; i++) {
        if (destination_equal(upload_worker_destination(exporter->workers->pdata[i]), destination))
            return exporter->workers->pdata[i];
    }
    return upload_worker_new(destination, error);
}

bool exporter_reconfigure(struct exporter *exporter, const struct exporter_options *options, GError **error)
{
    GPtrArray *workers = g_ptr_array_new();
    g_autofree struct cursor **cursors = g_new0(struct cursor *, options->destinations->len);
    for (guint i = 0; i < options->destinations->len; i++) {
        struct upload_worker *worker = find_or_hire(exporter, options->destinations->pdata[i], error);
        if (!worker) {
            dismiss(workers, exporter->workers);
            return false;
        }
        g_ptr_array_add(workers, worker);
        cursors[i] = upload_worker_cursor(worker);
    }

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    dismiss(exporter->workers, workers);
    exporter->workers = workers;
    spool_assign(exporter->spool, options->destinations, cursors);
    spool_resize(exporter->spool, options->spool_bytes);
    for (guint i = 0; i < workers->len; i++)
        upload_worker_start(workers->pdata[i], cursors[i], options->jitter_ns);
    return true;
}

struct exporter *exporter_new(const struct exporter_options *options, GError **error)
{
    struct spool *spool = spool_open(options->state_folder, options->spool_bytes, error);
    if (!spool)
        return NULL;
    struct exporter *exporter = g_new0(struct exporter, 1);
    exporter->spool = spool;
    exporter->workers = g_ptr_array_new();
    g_mutex_init(&exporter->lock);
    if (exporter_reconfigure(exporter, options, error))
        return exporter;
    exporter_close(exporter, 0);
    return NULL;
}

void exporter_close(struct exporter *exporter, uint64_t deadline_ns)
{
    if (!exporter)
        return;
    GPtrArray *workers = exporter->workers;
    for (guint i = 0; i < workers->len; i++)
        upload_worker_flush(workers->pdata[i]);
    for (guint i = 0; i < workers->len; i++)
        upload_worker_wait(workers->pdata[i], deadline_ns - MIN(deadline_ns, WIND_DOWN_NS));
    for (guint i = 0; i < workers->len; i++)
        upload_worker_cancel(workers->pdata[i]);
    for (guint i = 0; i < workers->len; i++)
        upload_worker_free(workers->pdata[i], deadline_ns);
    g_ptr_array_unref(workers);
    spool_close(exporter->spool);
    g_mutex_clear(&exporter->lock);
    g_free(exporter);
}

void exporter_add(struct exporter *exporter, const struct batch *batch)
{
    spool_add(exporter->spool, batch);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    for (guint i = 0; i < exporter->workers->len; i++)
        upload_worker_wake(exporter->workers->pdata[i]);
}

GArray *exporter_counts(struct exporter *exporter)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct delivery_counts));
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    for (guint i = 0; i < exporter->workers->len; i++) {
        struct delivery_counts counts = cursor_counts(upload_worker_cursor(exporter->workers->pdata[i]));
        g_array_append_val(all, counts);
    }
    return all;
}

uint64_t exporter_spool_bytes(struct exporter *exporter)
{
    return spool_bytes(exporter->spool);
}
