#include "diff/measure.h"

#include "diff/repeatability.h"
#include "profile/labels.h"

#include <math.h>
#include <string.h>

#define MIN_DETECTABLE 1e-6
#define MAX_DETECTABLE 1e4
#define SHARES_STEADIER 2 /* a share drifts less than a time, so this many times as many runs count as independent */

enum {
    BISECTIONS = 14 /* of that range on a log scale, which gives the answer to 0.14% */
};

struct shift {
    double factor;
    double offset;
};

static struct estimate estimate_in(const struct run *run, uint32_t function, bool normalize)
{
    if (function == TOTAL_FUNCTION)
        return run->total;
    struct estimate estimate = run->estimates[function];
    /* With a share p of the total, the variance is (1 - p)² Var(function) + p² Var(rest). */
    if (normalize && run->total.value != 0) {
        double share = estimate.value / run->total.value;
        estimate.variance =
            pow(1 - share, 2) * estimate.variance + pow(share, 2) * MAX(run->total.variance - estimate.variance, 0);
    }
    return (struct estimate){estimate.value * run->scale, estimate.variance * run->scale * run->scale,
                             estimate.grain * run->scale, estimate.unsteady * run->scale, estimate.lines};
}

/* If the sides' unsteady parts differ by no more than they may, every run gets the base's, and one object more for each
 * line that has begun to allocate. The steady part of an exact count is then compared to the object. */
static void level_unsteady(struct estimate *estimates, guint bases, guint news)
{
    double objects[SIDES] = {0};
    double lines[SIDES] = {0};
    for (guint index = 0; index < bases + news; index++) {
        objects[index < bases ? SIDE_BASE : SIDE_NEW] += estimates[index].unsteady;
        lines[index < bases ? SIDE_BASE : SIDE_NEW] += estimates[index].lines;
    }
    double base = objects[SIDE_BASE] / bases;
    double growth = objects[SIDE_NEW] / news - base;
    if (fabs(growth) > repeatability_allowance(base))
        return;
    double sure = floor(MAX(MIN(growth, lines[SIDE_NEW] / news - lines[SIDE_BASE] / bases), 0));
    for (guint index = 0; index < bases + news; index++)
        estimates[index].value += round(base) + (index < bases ? 0 : sure) - estimates[index].unsteady;
}

static struct difference measure_shifted(const struct comparison *comparison, uint32_t function, struct shift base,
                                         struct shift new)
{
    guint bases = comparison->runs[SIDE_BASE]->len;
    guint news = comparison->runs[SIDE_NEW]->len;
    bool scaled = comparison->criteria.normalize && function != TOTAL_FUNCTION;
    g_autofree struct estimate *estimates = g_new(struct estimate, bases + news);
    for (guint index = 0; index < bases + news; index++) {
        const struct run *run = index < bases ? comparison->runs[SIDE_BASE]->pdata[index]
                                              : comparison->runs[SIDE_NEW]->pdata[index - bases];
        estimates[index] = estimate_in(run, function, scaled);
    }
    if (comparison->exact)
        level_unsteady(estimates, bases, news);
    for (guint index = 0; index < bases + news; index++) {
        struct shift shift = index < bases ? base : new;
        estimates[index].value = estimates[index].value * shift.factor + shift.offset;
        estimates[index].variance = estimates[index].variance * shift.factor + shift.offset * estimates[index].grain;
    }
    struct design design = comparison->design;
    /* Not for the GC, which is bound by memory: its share drifts with the machine as much as a time does. */
    if (scaled && strcmp(function_table_get(comparison->functions, function)->name, FRAME_GARBAGE_COLLECTION) != 0)
        design.independent_runs *= SHARES_STEADIER;
    struct difference values = difference_of(&design, estimates, bases, estimates + bases, news);
    if (scaled && fabs(values.new - values.base) <= ROUNDING * values.base)
        return (struct difference){values.base, values.base, values.error, 1};
    return values;
}

struct difference measure(const struct comparison *comparison, uint32_t function, double unseen)
{
    return measure_shifted(comparison, function, (struct shift){1, MAX(unseen, 0)}, (struct shift){1, MAX(-unseen, 0)});
}

struct difference measure_against(const struct comparison *comparison, uint32_t function, double factor, double offset)
{
    return measure_shifted(comparison, function, (struct shift){factor, offset}, (struct shift){1, 0});
}

static bool would_show(const struct comparison *comparison, const struct change *change, double growth)
{
    struct shift grown = {change->values.base * (1 + growth) / change->values.new, 0};
    double p_value = measure_shifted(comparison, change->function, (struct shift){1, 0}, grown).p_value;
    return p_value * comparison->tests < FALSE_ALARM_RATE;
}

double measure_detectable(const struct comparison *comparison, const struct change *change)
{
    if (change->values.base == 0 || change->values.new == 0 || !would_show(comparison, change, MAX_DETECTABLE))
        return INFINITY;
    if (comparison->exact && change->values.error == 0)
        return 1 / change->values.base;
    double low = MIN_DETECTABLE;
    double high = MAX_DETECTABLE;
    for (int step = 0; step < BISECTIONS; step++) {
        double middle = sqrt(low * high);
        *(would_show(comparison, change, middle) ? &high : &low) = middle;
    }
    return high;
}
