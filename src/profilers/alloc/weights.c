#include "profilers/alloc/weights.h"

#include "shared/walk.h"

#define LARGEST_VARIANCE 0x1p54 /* of a row; sums of them must fit in 62 bits */

struct sum {
    uint64_t samples;
    uint64_t weight;
    uint64_t most; /* that it may be corrected to */
    uint64_t bytes;
    double squares; /* of the weights */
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

void weights_add(struct weights *weights, row_id row, uint32_t weight, uint32_t slot_bytes)
{
    struct sum *sum = sum_of(weights, row);
    weights->raw += weight;
    sum->samples++;
    sum->weight += MIN(weight, MOST_ALLOCATIONS_A_SAMPLE);
    sum->squares += (double)weight * MIN(weight, MOST_ALLOCATIONS_A_SAMPLE);
    sum->most += MOST_ALLOCATIONS_A_SAMPLE;
    sum->bytes += (uint64_t)MIN(weight, MOST_ALLOCATIONS_A_SAMPLE) * slot_bytes;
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

struct weights_entered weights_enter(struct weights *weights, struct profile_builder *builder, uint64_t counted,
                                     double dispersion)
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
        double scale = (double)allocations / (double)MAX(sum->weight, 1);
        double variance = scale * scale * (sum->squares + (double)sum->weight * (dispersion - 1));
        builder_add_value(builder, GPOINTER_TO_UINT(row), VALUE_ALLOCATION_VARIANCE,
                          (uint64_t)CLAMP(variance, 0, LARGEST_VARIANCE));
        entered.allocations += allocations;
        entered.bytes += bytes;
    }
    g_hash_table_remove_all(weights->sums);
    weights->raw = 0;
    return entered;
}
