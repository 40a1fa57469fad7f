#include "export/shipper.h"

#include "export/courier.h"
#include "util/clock.h"

#define WIND_DOWN_NS (100 * MILLISECOND_NS) /* for couriers to give up their uploads before the deadline */

struct shipper {
    struct spool *spool;
    GMutex lock; /* for replacing `couriers`, and for other threads to read it */
    GPtrArray *couriers;
};

/* Frees those that are not in `kept`, without waiting for them, and the array. */
static void dismiss(GPtrArray *couriers, GPtrArray *kept)
{
    for (guint i = 0; i < couriers->len; i++) {
        if (!g_ptr_array_find(kept, couriers->pdata[i], NULL))
            courier_free(couriers->pdata[i], 0);
    }
    g_ptr_array_unref(couriers);
}

/* One whose settings have not changed goes on, with its connection and its upload. */
static struct courier *find_or_hire(const struct shipper *shipper, const struct destination *destination,
                                    GError **error)
{
    for (guint i = 0; i < shipper->couriers->len; i++) {
        if (destination_equal(courier_destination(shipper->couriers->pdata[i]), destination))
            return shipper->couriers->pdata[i];
    }
    return courier_new(destination, error);
}

bool shipper_reconfigure(struct shipper *shipper, const struct shipper_options *options, GError **error)
{
    GPtrArray *couriers = g_ptr_array_new();
    g_autofree struct cursor **cursors = g_new0(struct cursor *, options->destinations->len);
    for (guint i = 0; i < options->destinations->len; i++) {
        struct courier *courier = find_or_hire(shipper, options->destinations->pdata[i], error);
        if (!courier) {
            dismiss(couriers, shipper->couriers);
            return false;
        }
        g_ptr_array_add(couriers, courier);
        cursors[i] = courier_cursor(courier);
    }

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&shipper->lock);
    dismiss(shipper->couriers, couriers);
    shipper->couriers = couriers;
    spool_assign(shipper->spool, options->destinations, cursors);
    spool_resize(shipper->spool, options->spool_bytes);
    for (guint i = 0; i < couriers->len; i++)
        courier_start(couriers->pdata[i], cursors[i], options->jitter_ns);
    return true;
}

struct shipper *shipper_new(const struct shipper_options *options, GError **error)
{
    struct spool *spool = spool_open(options->state_folder, options->spool_bytes, error);
    if (!spool)
        return NULL;
    struct shipper *shipper = g_new0(struct shipper, 1);
    shipper->spool = spool;
    shipper->couriers = g_ptr_array_new();
    g_mutex_init(&shipper->lock);
    if (shipper_reconfigure(shipper, options, error))
        return shipper;
    shipper_close(shipper, 0);
    return NULL;
}

void shipper_close(struct shipper *shipper, uint64_t deadline_ns)
{
    if (!shipper)
        return;
    GPtrArray *couriers = shipper->couriers;
    for (guint i = 0; i < couriers->len; i++)
        courier_flush(couriers->pdata[i]);
    for (guint i = 0; i < couriers->len; i++)
        courier_wait(couriers->pdata[i], deadline_ns - MIN(deadline_ns, WIND_DOWN_NS));
    for (guint i = 0; i < couriers->len; i++)
        courier_cancel(couriers->pdata[i]);
    for (guint i = 0; i < couriers->len; i++)
        courier_free(couriers->pdata[i], deadline_ns);
    g_ptr_array_unref(couriers);
    spool_close(shipper->spool);
    g_mutex_clear(&shipper->lock);
    g_free(shipper);
}

void shipper_add(struct shipper *shipper, const struct batch *batch)
{
    spool_add(shipper->spool, batch);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&shipper->lock);
    for (guint i = 0; i < shipper->couriers->len; i++)
        courier_wake(shipper->couriers->pdata[i]);
}

GArray *shipper_counts(struct shipper *shipper)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct delivery_counts));
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&shipper->lock);
    for (guint i = 0; i < shipper->couriers->len; i++) {
        struct delivery_counts counts = cursor_counts(courier_cursor(shipper->couriers->pdata[i]));
        g_array_append_val(all, counts);
    }
    return all;
}

uint64_t shipper_spool_bytes(struct shipper *shipper)
{
    return spool_bytes(shipper->spool);
}
