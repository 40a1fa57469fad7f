/* A side's runs have the same code, so their totals give their speeds. Between the sides a total will not do: when one
 * method gets faster, the shares of all the others grow. So the stacks are split at the function whose share changed
 * most, one part is set aside as changed code, and this is repeated. What remains gives the machine's speed. */
#include "diff/normalize.h"

#include <math.h>

#define MIN_CHI_SQUARE 16 /* four standard errors */
#define MIN_SPLIT 0.03    /* the logarithm of the ratio between the two parts' growth */
#define MIN_PART 0.02     /* of what is split, on the side where it is more */
#define MIN_KEPT 0.3      /* of the base: a smaller remainder is not split again */

enum {
    MAX_SPLITS = 5
};

/* Stacks, by their mean value on each side. */
struct part {
    double values[SIDES];
};

struct split {
    uint32_t function;
    bool keeps_inside; /* the stacks that have the function are kept, and not those that lack it */
};

struct search {
    struct split splits[MAX_SPLITS];
    size_t split_count;
    struct part kept;
    struct part *inside; /* for each function, the kept stacks that have it */
    double grain;        /* what a sample adds to a part */
};

static void add_if_kept(void *context, const struct compared_stack *stack)
{
    struct search *search = context;
    for (const struct split *split = search->splits; split < search->splits + search->split_count; split++) {
        bool inside = false;
        for (size_t index = 0; index < stack->count && !inside; index++)
            inside = stack->functions[index] == split->function;
        if (inside != split->keeps_inside)
            return;
    }
    search->kept.values[stack->side] += stack->value;
    for (size_t index = 0; index < stack->count; index++)
        search->inside[stack->functions[index]].values[stack->side] += stack->value;
}

static struct part outside_of(const struct search *search, uint32_t function)
{
    const double *inside = search->inside[function].values;
    return (struct part){{MAX(search->kept.values[SIDE_BASE] - inside[SIDE_BASE], 0),
                          MAX(search->kept.values[SIDE_NEW] - inside[SIDE_NEW], 0)}};
}

static double log_growth(struct part part)
{
    return log(part.values[SIDE_NEW] / part.values[SIDE_BASE]);
}

/* Pearson's, of the table of side against part; 0 for a split that is not worth making. */
static double chi_square(const struct search *search, uint32_t function)
{
    const double *all = search->kept.values;
    const double *in = search->inside[function].values;
    struct part outside = outside_of(search, function);
    const double *out = outside.values;
    if (MAX(in[0] / all[0], in[1] / all[1]) < MIN_PART || MAX(out[0] / all[0], out[1] / all[1]) < MIN_PART ||
        fabs(log_growth(search->inside[function]) - log_growth(outside)) < MIN_SPLIT)
        return 0;
    return (all[0] + all[1]) * pow(in[0] * out[1] - in[1] * out[0], 2) /
           (all[0] * all[1] * (in[0] + in[1]) * (out[0] + out[1])) / search->grain;
}

/* The larger part is taken for unchanged code, unless the total fell and the smaller part's log_growth is higher and
 * nearer to 0: then the larger was optimised. A part that one side lacks is never the unchanged one. */
static bool keeps_inside(struct part inside, struct part outside, bool faster)
{
    double in = log_growth(inside);
    double out = log_growth(outside);
    if (!isfinite(in) || !isfinite(out))
        return isfinite(in);
    bool larger = inside.values[SIDE_BASE] > outside.values[SIDE_BASE];
    bool optimised = faster && (larger ? in < out && fabs(out) < fabs(in) : out < in && fabs(in) < fabs(out));
    return larger != optimised;
}

static double speed_of(const struct comparison *comparison, double grain, bool faster)
{
    struct search search = {.grain = grain};
    uint32_t count = function_table_count(comparison->functions);
    double speed = 1;
    for (;;) {
        g_autofree struct part *inside = g_new0(struct part, count);
        search.inside = inside;
        search.kept = (struct part){0};
        comparison_visit_stacks(comparison, add_if_kept, &search);
        if (!isfinite(log_growth(search.kept)))
            return speed;
        speed = exp(log_growth(search.kept));

        uint32_t best = count;
        double highest = MIN_CHI_SQUARE;
        for (uint32_t function = 0; function < count; function++) {
            double score = chi_square(&search, function);
            best = score > highest ? function : best;
            highest = MAX(highest, score);
        }
        if (best == count || search.split_count == MAX_SPLITS ||
            search.kept.values[SIDE_BASE] < MIN_KEPT * comparison->total.values.base)
            return speed;
        search.splits[search.split_count++] =
            (struct split){best, keeps_inside(inside[best], outside_of(&search, best), faster)};
    }
}

/* Gives the most that one sample adds to the side's mean. */
static double scale_side(const struct comparison *comparison, enum side side, double total)
{
    double grain = 1;
    for (guint index = 0; index < comparison->runs[side]->len; index++) {
        struct run *run = comparison->runs[side]->pdata[index];
        run->scale = run->total.value != 0 ? total / run->total.value : 1;
        grain = MAX(grain, run->total.grain);
    }
    return grain / comparison->runs[side]->len;
}

double normalize(struct comparison *comparison, bool faster)
{
    double base_grain = scale_side(comparison, SIDE_BASE, comparison->total.values.base);
    double new_grain = scale_side(comparison, SIDE_NEW, comparison->total.values.new);
    double speed = speed_of(comparison, MAX(base_grain, new_grain), faster);
    scale_side(comparison, SIDE_NEW, comparison->total.values.new / speed);
    return speed;
}
