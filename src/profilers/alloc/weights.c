#include "profilers/alloc/weights.h"

#include "shared/walk.h"

struct sum {
    uint64_t samples;
    uint64_t weight;
    uint64_t most; /* that it may be corrected to */
    uint64_t bytes;
    double variance; /* of the weight, were the samples independent */
    double bytes_variance;
    double squared_bytes; /* the sum of weight × bytes² */
};

struct weights {
    GHashTable *sums; /* row → struct sum */
    uint64_t raw;
};

struct weights *weights_new(void)
{
    struct weights *weights = g_new0(struct weights, 1);
    weights->sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return weights;
}

void weights_free(struct weights *weights)
{
    if (!weights)
        return;
    g_hash_table_unref(weights->sums);
    g_free(weights);
}

static struct sum *sum_of(struct weights *weights, row_id row)
{
    struct sum *sum = g_hash_table_lookup(weights->sums, GUINT_TO_POINTER(row));
    if (!sum) {
        sum = g_new0(struct sum, 1);
        g_hash_table_insert(weights->sums, GUINT_TO_POINTER(row), sum);
    }
    return sum;
}

void weights_add(struct weights *weights, row_id row, uint32_t weight, uint32_t most, uint32_t bytes)
{
    struct sum *sum = sum_of(weights, row);
    weights->raw += weight;
    sum->samples++;
    uint32_t kept = MIN(weight, most);
    sum->weight += kept;
    sum->most += most;
    sum->bytes += (uint64_t)kept * bytes;
    sum->variance += (double)kept * (weight - 1);
    sum->bytes_variance += (double)kept * (weight - 1) * bytes * bytes;
    sum->squared_bytes += (double)kept * bytes * bytes;
}

void weights_enter_buffers(struct profile_builder *builder, row_id row, struct buffer_estimate estimate)
{
    builder_add_value(builder, row, VALUE_ALLOCATED_BYTES, (uint64_t)estimate.bytes);
    builder_add_variance(builder, row, VALUE_ALLOCATED_BYTES, VARIANCE_OWN, MAX(estimate.variance, KILO_SQUARED));
    builder_add_variance(builder, row, VALUE_ALLOCATED_BYTES, VARIANCE_STEP, estimate.step_variance);
}

void weights_add_lost(struct weights *weights, row_id row, uint64_t weight)
{
    struct sum *sum = sum_of(weights, row);
    weights->raw += weight;
    sum->weight += weight;
    sum->most += (uint64_t)((double)weight * LARGEST_CORRECTION);
    sum->bytes += weight * WALK_SLOT_BYTES;
}

void weights_add_withheld(struct weights *weights, uint64_t weight)
{
    weights->raw += weight;
}

static void enter_variances(struct profile_builder *builder, row_id row, const struct sum *sum, double scale,
                            double window_dispersion, double step_dispersion)
{
    const struct {
        enum value_kind kind;
        enum variance_part part;
        double value;
    } parts[] = {
        {VALUE_ALLOCATIONS, VARIANCE_OWN, sum->variance + (double)sum->weight * window_dispersion},
        {VALUE_ALLOCATIONS, VARIANCE_STEP, (double)sum->weight * step_dispersion},
        {VALUE_ALLOCATED_BYTES, VARIANCE_OWN, sum->bytes_variance + sum->squared_bytes * window_dispersion},
        {VALUE_ALLOCATED_BYTES, VARIANCE_STEP, sum->squared_bytes * step_dispersion},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
        builder_add_variance(builder, row, parts[index].kind, parts[index].part, scale * scale * parts[index].value);
}

struct weights_entered weights_enter(struct weights *weights, struct profile_builder *builder, uint64_t counted,
                                     struct window_spread *windows, double step_dispersion)
{
    struct weights_entered entered = {.raw = weights->raw};
    double factor = counted == UINT64_MAX || !entered.raw ? 1 : (double)counted / (double)entered.raw;
    double due = 0; /* fractions add up, so that rounding loses nothing */
    GHashTableIter cursor;
    gpointer row;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, weights->sums); g_hash_table_iter_next(&cursor, &row, &value);) {
        const struct sum *sum = value;
        due += MIN((double)sum->weight * MIN(factor, LARGEST_CORRECTION), (double)sum->most);
        uint64_t allocations = MIN((uint64_t)(due + 0.5) - entered.allocations, sum->most);
        uint64_t bytes = (uint64_t)((double)allocations * ((double)sum->bytes / (double)MAX(sum->weight, 1)) + 0.5);
        builder_add_value(builder, GPOINTER_TO_UINT(row), VALUE_ALLOCATIONS, allocations);
        builder_add_value(builder, GPOINTER_TO_UINT(row), VALUE_ALLOCATION_SAMPLES, sum->samples);
        builder_add_value(builder, GPOINTER_TO_UINT(row), VALUE_ALLOCATED_BYTES, bytes);
        double dispersion = window_spread_dispersion(windows, builder_profile(builder), GPOINTER_TO_UINT(row));
        enter_variances(builder, GPOINTER_TO_UINT(row), sum, (double)allocations / (double)MAX(sum->weight, 1),
                        dispersion, step_dispersion);
        entered.window_dispersion += dispersion * (double)sum->weight / (double)MAX(entered.raw, 1);
        entered.allocations += allocations;
        entered.bytes += bytes;
    }
    g_hash_table_remove_all(weights->sums);
    weights->raw = 0;
    return entered;
}
