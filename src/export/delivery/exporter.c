#include "export/delivery/exporter.h"

#include "export/delivery/upload_worker.h"
#include "util/clock.h"

#define WIND_DOWN_NS (100 * MILLISECOND_NS) /* for workers to give up their uploads before the deadline */

struct exporter {
    struct spool *spool;
    GPtrArray *workers;
};

/* Frees those that are not in `kept`, without waiting for them, and the array. */
static void free_others(GPtrArray *workers, GPtrArray *kept)
{
    for (guint i = 0; i < workers->len; i++) {
        if (!g_ptr_array_find(kept, workers->pdata[i], NULL))
            upload_worker_free(workers->pdata[i], 0);
    }
    g_ptr_array_unref(workers);
}

/* One whose settings have not changed goes on, with its connection and its upload. */
static struct upload_worker *worker_for(const struct exporter *exporter, const struct destination *destination,
                                        GError **error)
{
    for (guint i = 0; i < exporter->workers->len; i++) {
        if (destination_equal(upload_worker_destination(exporter->workers->pdata[i]), destination))
            return exporter->workers->pdata[i];
    }
    return upload_worker_new(exporter->spool, destination, error);
}

bool exporter_reconfigure(struct exporter *exporter, const struct exporter_options *options, GError **error)
{
    GPtrArray *workers = g_ptr_array_new();
    g_autoptr(GPtrArray) cursors = g_ptr_array_new();
    for (guint i = 0; i < options->destinations->len; i++) {
        struct upload_worker *worker = worker_for(exporter, options->destinations->pdata[i], error);
        if (!worker) {
            free_others(workers, exporter->workers);
            return false;
        }
        g_ptr_array_add(workers, worker);
        g_ptr_array_add(cursors, upload_worker_cursor(worker));
    }

    spool_assign(exporter->spool, cursors);
    spool_resize(exporter->spool, options->spool_bytes);
    free_others(exporter->workers, workers);
    exporter->workers = workers;
    for (guint i = 0; i < workers->len; i++)
        upload_worker_resume(workers->pdata[i], options->jitter_ns);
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
        upload_worker_stop(workers->pdata[i], deadline_ns - MIN(deadline_ns, WIND_DOWN_NS));
    for (guint i = 0; i < workers->len; i++)
        upload_worker_free(workers->pdata[i], deadline_ns);
    g_ptr_array_unref(workers);
    spool_close(exporter->spool);
    g_free(exporter);
}

struct spool *exporter_spool(const struct exporter *exporter)
{
    return exporter->spool;
}
