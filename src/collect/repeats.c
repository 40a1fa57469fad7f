#include "collect/repeats.h"

enum {
    BUCKETS = 1024 /* each sum of squares has a relative error of sqrt(2 / BUCKETS) at most */
};

/* Where nearly all samples have one site, chance explains every pair, and the quotient would be noise. */
#define LEAST_CHANCE_OF_DIFFERING 0.25

/* An AMS sketch: each key adds its weights to one bucket, with a sign of its own. The buckets' squares then add up to
 * those of the keys' totals, on average. */
struct sketch {
    float buckets[BUCKETS];
};

struct repeats {
    struct sketch by_site;
    struct sketch by_place;
    struct sketch by_both;
    double weight;
    double squares;
};

struct repeats *repeats_new(void)
{
    return g_new0(struct repeats, 1);
}

void repeats_free(struct repeats *repeats)
{
    g_free(repeats);
}

static uint64_t hash_with(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 32;
}

uint64_t repeats_site_of(const struct profile *profile, uint32_t row)
{
    struct sample sample = profile_sample(profile, row);
    uint64_t hash = 1;
    for (size_t depth = 0; depth < sample.location_count; depth++)
        hash = hash_with(hash, sample.locations[depth]);
    return hash;
}

static void add_to_sketch(struct sketch *sketch, uint64_t hash, uint32_t weight)
{
    sketch->buckets[hash % BUCKETS] += hash >> 63 ? (float)weight : -(float)weight;
}

void repeats_add(struct repeats *repeats, uint64_t site, uint64_t place, uint32_t weight)
{
    add_to_sketch(&repeats->by_site, hash_with(1, site), weight);
    add_to_sketch(&repeats->by_place, hash_with(2, place), weight);
    add_to_sketch(&repeats->by_both, hash_with(hash_with(3, site), place), weight);
    repeats->weight += weight;
    repeats->squares += (double)weight * weight;
}

/* The sum of w₁ × w₂ over the ordered pairs of different samples that have the same key. */
static double pairs_in(const struct repeats *repeats, const struct sketch *sketch)
{
    double squares = 0;
    for (size_t index = 0; index < BUCKETS; index++)
        squares += (double)sketch->buckets[index] * sketch->buckets[index];
    return MAX(squares - repeats->squares, 0);
}

/* `chance` is that of two samples from different places having one site. */
double repeats_take(struct repeats *repeats)
{
    double same_place = pairs_in(repeats, &repeats->by_place);
    double same_both = pairs_in(repeats, &repeats->by_both);
    double apart = repeats->weight * repeats->weight - repeats->squares - same_place;
    double chance = apart > 0 ? CLAMP((pairs_in(repeats, &repeats->by_site) - same_both) / apart, 0, 1) : 0;
    double excess = MAX(same_both - chance * same_place, 0) / MAX(1 - chance, LEAST_CHANCE_OF_DIFFERING);
    double grain = excess / MAX(repeats->weight, 1);
    *repeats = (struct repeats){0};
    return grain;
}
