#include "profilers/alloc/window_weights.h"

#include "profilers/alloc/weights.h"

#include <math.h>

#define LARGEST_CORRECTION_OF_WINDOWS \
    4.0 /* beyond the cheap and dearest cases; more is from allocations between them */

/* What a trap takes from a process is known only roughly, so each sum is kept for several cases. */
enum trap_case {
    TRAPS_CHEAP, /* this and the dear case are taken to be two standard errors from the measured one */
    TRAPS_AS_MEASURED,
    TRAPS_DEAR,
    TRAPS_DEAREST, /* as on a busy host, or beside other uprobes; it only bounds the correction */
    TRAP_CASES
};

static const struct {
    double cost;
    double largest_slowdown;
} CASES[TRAP_CASES] = {{0.7, 4}, {1, 8}, {1.4, 16}, {4, 24}};

/* Over the windows, each of which gives y bytes and n allocations for its cycle, and leaves a part u of it unseen. */
struct sums {
    double y[TRAP_CASES];
    double uyn[TRAP_CASES];
    double uyy;
    double sample_variance; /* were the samples independent */

    double raw_bytes; /* these two are of the present window, by the kernel's weights */
    double raw_squares;
};

struct window_weights {
    GHashTable *rows;  /* row → struct sums */
    GPtrArray *recent; /* those that are in the present window */
    struct sums all;
    double raw_bytes;
    uint32_t windows;
    double n[TRAP_CASES];
    double unn[TRAP_CASES];
    double uy;

    /* With c for the VM's count in a cycle. */
    double c;
    double cc;
    double cn;
    double nn;
};

struct window_weights *window_weights_new(void)
{
    struct window_weights *self = g_new0(struct window_weights, 1);
    self->rows = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->recent = g_ptr_array_new();
    return self;
}

void window_weights_free(struct window_weights *self)
{
    g_ptr_array_unref(self->recent);
    g_hash_table_unref(self->rows);
    g_free(self);
}

static void add_raw(struct sums *sums, double bytes)
{
    sums->raw_bytes += bytes;
    sums->raw_squares += bytes * bytes;
}

void window_weights_add(struct window_weights *self, row_id row, uint32_t weight, uint32_t bytes)
{
    if (!weight || !bytes)
        return;
    struct sums *sums = g_hash_table_lookup(self->rows, GUINT_TO_POINTER(row));
    if (!sums) {
        sums = g_new0(struct sums, 1);
        g_hash_table_insert(self->rows, GUINT_TO_POINTER(row), sums);
    }
    if (sums->raw_bytes == 0)
        g_ptr_array_add(self->recent, sums);
    add_raw(sums, (double)weight * bytes);
    add_raw(&self->all, (double)weight * bytes);
}

static void end_window(struct sums *sums, const struct probed_cycle *cycle, const double *weights, double unseen)
{
    for (enum trap_case each = 0; each < TRAP_CASES; each++) {
        double y = sums->raw_bytes / cycle->scale * weights[each];
        sums->y[each] += y;
        sums->uyn[each] += unseen * y * (double)cycle->window_allocations * weights[each];
    }
    double factor = weights[TRAPS_AS_MEASURED] / cycle->scale;
    sums->uyy += unseen * pow(sums->raw_bytes * factor, 2);
    sums->sample_variance += unseen * sums->raw_squares * factor * factor;
    sums->raw_bytes = sums->raw_squares = 0;
}

void window_weights_end_cycle(struct window_weights *self, const struct probed_cycle *cycle)
{
    double c = (double)cycle->allocations;
    self->c += c;
    self->cc += c * c;
    if (cycle->window_ns <= 0)
        return;

    double weights[TRAP_CASES];
    for (enum trap_case each = 0; each < TRAP_CASES; each++) {
        double left_ns =
            MAX(cycle->window_ns - CASES[each].cost * cycle->taken_ns, cycle->window_ns / CASES[each].largest_slowdown);
        weights[each] = 1 + MAX(cycle->stands_for_ns - cycle->window_ns, 0) / left_ns;
    }
    double unseen = 1 - 1 / weights[TRAPS_AS_MEASURED];
    for (enum trap_case each = 0; each < TRAP_CASES; each++) {
        double n = (double)cycle->window_allocations * weights[each];
        self->n[each] += n;
        self->unn[each] += unseen * n * n;
    }
    double n = (double)cycle->window_allocations * weights[TRAPS_AS_MEASURED];
    self->cn += c * n;
    self->nn += n * n;
    self->windows++;
    self->raw_bytes += self->all.raw_bytes;
    self->uy += unseen * self->all.raw_bytes / cycle->scale * weights[TRAPS_AS_MEASURED];
    end_window(&self->all, cycle, weights, unseen);
    for (guint index = 0; index < self->recent->len; index++)
        end_window(self->recent->pdata[index], cycle, weights, unseen);
    g_ptr_array_set_size(self->recent, 0);
}

static double bytes_an_allocation(const struct window_weights *self, const struct sums *sums, enum trap_case each)
{
    return self->unn[each] > 0 ? sums->uyn[each] / self->unn[each] : 0;
}

static double corrected(const struct window_weights *self, const struct sums *sums, enum trap_case each)
{
    double bytes = sums->y[each] + bytes_an_allocation(self, sums, each) * (self->c - self->n[each]);
    return CLAMP(bytes, sums->y[TRAPS_CHEAP] / LARGEST_CORRECTION_OF_WINDOWS,
                 sums->y[TRAPS_DEAREST] * LARGEST_CORRECTION_OF_WINDOWS);
}

/* The cycles' allocations that their windows do not explain may have come with no buffers, or with twice as many. That
 * range is taken as two standard errors either way. */
static double unexplained_allocations_squared(const struct window_weights *self)
{
    return self->nn > 0 ? MAX(self->cc - self->cn * self->cn / self->nn, 0) / 4 : 0;
}

static struct buffer_estimate estimate_of(const struct window_weights *self, const struct sums *sums)
{
    double bytes = corrected(self, sums, TRAPS_AS_MEASURED);
    double growth = pow(bytes / sums->y[TRAPS_AS_MEASURED], 2);
    double slope = bytes_an_allocation(self, sums, TRAPS_AS_MEASURED);
    double windows = self->windows;
    double residual = (sums->uyy - slope * sums->uyn[TRAPS_AS_MEASURED]) * windows / MAX(windows - 1, 1);
    /* Few windows may all have missed a change. A lone one counts as a single sample, and n of them as n³. */
    double missed = self->uy / self->all.y[TRAPS_AS_MEASURED] * bytes * bytes / pow(windows, 3);
    double of_traps =
        MAX(fabs(corrected(self, sums, TRAPS_DEAR) - bytes), fabs(corrected(self, sums, TRAPS_CHEAP) - bytes)) / 2;
    return (struct buffer_estimate){
        .bytes = bytes,
        .variance = growth * MAX(residual, sums->sample_variance) + missed +
                    slope * slope * unexplained_allocations_squared(self),
        .step_variance = of_traps * of_traps,
    };
}

void window_weights_enter(struct window_weights *self, struct profile_builder *builder, struct window_totals *totals)
{
    if (self->windows == 0)
        return;
    if (self->raw_bytes > 0) {
        struct buffer_estimate all = estimate_of(self, &self->all);
        totals->raw_bytes += self->raw_bytes;
        totals->bytes += all.bytes;
        totals->variance += all.variance + all.step_variance;
        GHashTableIter cursor;
        gpointer row;
        gpointer sums;
        for (g_hash_table_iter_init(&cursor, self->rows); g_hash_table_iter_next(&cursor, &row, &sums);) {
            struct buffer_estimate own = estimate_of(self, sums);
            /* The rows of a window err together, so their variances must add up to that of their sum. */
            own.variance = MAX(own.variance, all.variance * own.bytes / all.bytes);
            own.step_variance = MAX(own.step_variance, all.step_variance * own.bytes / all.bytes);
            weights_enter_buffers(builder, GPOINTER_TO_UINT(row), own);
        }
    }
    g_hash_table_remove_all(self->rows);
    *self = (struct window_weights){.rows = self->rows, .recent = self->recent};
}
