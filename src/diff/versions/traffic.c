/* Samples do not count requests. But more traffic to an endpoint multiplies the cost of all its code alike, and a
 * change in code that of a few parts. So its traffic is taken to be the ratio between the sides that leaves the fewest
 * parts changed. A part is all that runs under one of the app's functions as its innermost, or else one function of a
 * library, such as the framework's work before and after each request. */
#include "diff/versions/traffic.h"

#include "profile/analysis/sampling_error.h"
#include "profile/function_table.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <math.h>
#include <string.h>

#define CHANGED_CHI_SQUARE 9.0 /* three standard errors; a changed part counts for this much, however far it is off */
#define PART_SPREAD 0.05       /* of the logarithm of an unchanged part's cost, beside sampling error */
/* Between ratios that change as many parts, the one wins that is nearest to the same traffic for each process. */
#define PRIOR_CHI_SQUARE 4.0
#define PRIOR_SPREAD 0.3

enum {
    BASE,
    NEW,
    MOST_CANDIDATES = 64, /* the largest parts, whose ratios are tried */
    REFINEMENTS = 2,
};

struct part {
    double values[2];
};

struct endpoint {
    struct part total;
    double variance; /* of both sides' totals */
    GArray *parts;
    double factors[2];
};

struct tally {
    struct interner *endpoints; /* name → struct endpoint */
    struct interner *parts;     /* an endpoint's and a function's number → its place in `parts`, from 1 */
    struct function_table *functions;
};

static uint32_t part_of(const struct tally *tally, size_t side, const struct sample *sample)
{
    const uint32_t *numbers = function_table_numbers(tally->functions, side);
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        const struct function_info *function = function_table_get(tally->functions, numbers[sample->locations[depth]]);
        if (function->provenance == PROVENANCE_APP || strcmp(function->name, FRAME_GARBAGE_COLLECTION) == 0)
            return numbers[sample->locations[depth]];
    }
    return sample->location_count > 0 ? numbers[sample->locations[0]] : UINT32_MAX;
}

static uint32_t endpoint_of(const struct tally *tally, const struct profile *profile, const struct sample *sample)
{
    char digits[LABEL_DIGITS];
    return interner_add_text(tally->endpoints, profile_find_text(profile, sample, LABEL_ENDPOINT, digits));
}

static void add_side(const struct tally *tally, size_t side, const struct traffic_side *input)
{
    struct sampling_model model = sampling_model_of(input->profile, input->type);
    for (uint32_t number = 0; number < profile_sample_count(input->profile); number++) {
        struct sample sample = profile_sample(input->profile, number);
        double value = (double)sample.values[input->type];
        if (value <= 0)
            continue;
        uint32_t key[] = {endpoint_of(tally, input->profile, &sample), part_of(tally, side, &sample)};
        struct endpoint *endpoint = interner_value(tally->endpoints, key[0]);
        endpoint->parts = endpoint->parts ? endpoint->parts : g_array_new(FALSE, TRUE, sizeof(struct part));
        guint *place = interner_value_for(tally->parts, key, sizeof(key));
        if (!*place)
            *place = g_array_set_size(endpoint->parts, endpoint->parts->len + 1)->len;
        g_array_index(endpoint->parts, struct part, *place - 1).values[side] += value;
        endpoint->total.values[side] += value;
        endpoint->variance += sampling_error_of(&model, &sample).independent;
    }
}

static double sum_of(const struct part *part)
{
    return part->values[BASE] + part->values[NEW];
}

static gint largest_first(gconstpointer left, gconstpointer right)
{
    return (sum_of(left) < sum_of(right)) - (sum_of(left) > sum_of(right));
}

/* The sum of the parts' chi-squares if the traffic grew by `ratio`, and the ratio of those that it leaves unchanged.
 * For Poisson counts in samples of `grain`, Var(new - ratio × base) = ratio × (base + new) × grain. */
static double misfit(const struct endpoint *endpoint, double ratio, double *refined)
{
    double grain = MAX(endpoint->variance / sum_of(&endpoint->total), 1);
    struct part unchanged = {0};
    double sum = 0;
    for (guint index = 0; index < endpoint->parts->len; index++) {
        const struct part *part = &g_array_index(endpoint->parts, struct part, index);
        const double *values = part->values;
        double variance = ratio * (sum_of(part) * grain + 2 * PART_SPREAD * PART_SPREAD * values[BASE] * values[NEW]);
        double chi_square = pow(values[NEW] - ratio * values[BASE], 2) / variance;
        sum += MIN(chi_square, CHANGED_CHI_SQUARE);
        for (size_t side = BASE; side <= NEW && chi_square < CHANGED_CHI_SQUARE; side++)
            unchanged.values[side] += values[side];
    }
    bool has_both = unchanged.values[BASE] > 0 && unchanged.values[NEW] > 0;
    *refined = has_both ? unchanged.values[NEW] / unchanged.values[BASE] : ratio;
    return sum;
}

static double traffic_of(struct endpoint *endpoint, double expected)
{
    g_array_sort(endpoint->parts, largest_first);
    double best = expected;
    double least = INFINITY;
    for (guint index = 0; index <= MIN(endpoint->parts->len, MOST_CANDIDATES); index++) {
        const double *values = g_array_index(endpoint->parts, struct part, MAX(index, 1) - 1).values;
        double ratio = index > 0 ? values[NEW] / values[BASE] : expected;
        if (ratio == 0 || isinf(ratio))
            continue;
        for (int round = 0; round < REFINEMENTS; round++)
            misfit(endpoint, ratio, &ratio);
        double distance = pow(log(ratio / expected) / PRIOR_SPREAD, 2);
        double score = misfit(endpoint, ratio, &(double){0}) + PRIOR_CHI_SQUARE * distance / (1 + distance);
        best = score < least ? ratio : best;
        least = MIN(least, score);
    }
    return best;
}

/* A factor is at most 1, so the errors that are worked out from the smaller values err on the wide side. What is
 * rounded off one sample goes to the next, since counts may be as small as 1. */
static void scale_side(const struct tally *tally, size_t side, const struct traffic_side *input)
{
    g_autofree double *rests = g_new0(double, interner_count(tally->endpoints));
    for (uint32_t number = 0; number < profile_sample_count(input->profile); number++) {
        struct sample sample = profile_sample(input->profile, number);
        int64_t value = sample.values[input->type];
        if (value <= 0)
            continue;
        uint32_t index = endpoint_of(tally, input->profile, &sample);
        const struct endpoint *endpoint = interner_value(tally->endpoints, index);
        double scaled = (double)value * endpoint->factors[side] + rests[index];
        int64_t rounded = MAX(llround(scaled), 0);
        rests[index] = scaled - (double)rounded;
        profile_add_value(input->profile, number, input->type, rounded - value);
    }
}

/* Memory that is held is a snapshot of each process, and grows with their number and not with traffic. */
static double holders_of(const struct traffic_side *input)
{
    g_autoptr(Interner) pids = interner_new();
    for (uint32_t number = 0; number < profile_sample_count(input->profile); number++) {
        struct sample sample = profile_sample(input->profile, number);
        if (sample.values[input->type] > 0)
            interner_add_text(pids, profile_find_text(input->profile, &sample, LABEL_PID, (char[LABEL_DIGITS]){0}));
    }
    return interner_count(pids);
}

static void clear_change(gpointer change)
{
    g_free(((struct endpoint_change *)change)->name);
}

static gint by_change(gconstpointer left, gconstpointer right)
{
    const struct endpoint_change *a = left;
    const struct endpoint_change *b = right;
    double lead = round(fabs(a->new - a->base)) - round(fabs(b->new - b->base));
    lead = lead != 0 ? lead : a->base - b->base;
    return lead != 0 ? (lead < 0) - (lead > 0) : strcmp(a->name, b->name);
}

GArray *traffic_level(const struct traffic_side sides[2])
{
    g_autoptr(Interner) endpoints = interner_new_map(sizeof(struct endpoint));
    g_autoptr(Interner) parts = interner_new_map(sizeof(guint));
    g_autoptr(FunctionTable) functions =
        function_table_new((const struct profile *const[]){sides[BASE].profile, sides[NEW].profile}, 2);
    struct tally tally = {endpoints, parts, functions};
    add_side(&tally, BASE, &sides[BASE]);
    add_side(&tally, NEW, &sides[NEW]);
    bool held = type_is_held_memory(profile_type_name(sides[BASE].profile, sides[BASE].type));
    double expected = held ? MAX(holders_of(&sides[NEW]), 1) / MAX(holders_of(&sides[BASE]), 1)
                           : MAX(sides[NEW].process_ns, 1) / MAX(sides[BASE].process_ns, 1);

    GArray *changes = g_array_new(FALSE, FALSE, sizeof(struct endpoint_change));
    g_array_set_clear_func(changes, clear_change);
    for (uint32_t number = 0; number < interner_count(endpoints); number++) {
        struct endpoint *endpoint = interner_value(endpoints, number);
        const double *totals = endpoint->total.values;
        struct endpoint_change change = {g_strdup(interner_get(endpoints, number, NULL)), totals[BASE], totals[NEW],
                                         totals[NEW] / totals[BASE]};
        if (held || (totals[BASE] > 0 && totals[NEW] > 0)) {
            double ratio = held ? expected : traffic_of(endpoint, expected);
            change.base *= endpoint->factors[BASE] = MIN(ratio, 1);
            change.new *= endpoint->factors[NEW] = MIN(1 / ratio, 1);
            change.traffic = ratio / expected;
        }
        g_array_append_val(changes, change);
        g_array_unref(endpoint->parts);
    }
    scale_side(&tally, BASE, &sides[BASE]);
    scale_side(&tally, NEW, &sides[NEW]);
    g_array_sort(changes, by_change);
    return changes;
}
