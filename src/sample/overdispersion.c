#include "sample/overdispersion.h"

enum {
    BUCKETS = 1024 /* each sum of squares has a relative error of sqrt(2 / BUCKETS) at most */
};

/* Where nearly all samples have one site, chance explains every pair, and the quotient would be noise. */
#define LEAST_CHANCE_OF_DIFFERING 0.25

/* An AMS sketch: each key adds its weights to one bucket, with a sign of its own. The buckets' squares then add up to
 * those of the keys' totals, on average. */
struct sketch {
    float buckets[BUCKETS];
    double weight;
    double squares; /* of the samples' weights */
};

/* Sums of w₁ × w₂ over ordered pairs of different samples. */
struct pairs {
    double alike; /* those with one key */
    double all;
};

struct overdispersion {
    struct sketch by_site;
    struct sketch by_place;
    struct sketch by_both;
};

struct overdispersion *overdispersion_new(void)
{
    return g_new0(struct overdispersion, 1);
}

void overdispersion_free(struct overdispersion *self)
{
    g_free(self);
}

static uint64_t hash_with(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 32;
}

uint64_t overdispersion_site_of(const struct profile *profile, uint32_t row)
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
    sketch->weight += weight;
    sketch->squares += (double)weight * weight;
}

void overdispersion_add(struct overdispersion *self, uint64_t site, uint64_t place, uint32_t weight)
{
    add_to_sketch(&self->by_site, hash_with(1, site), weight);
    add_to_sketch(&self->by_place, hash_with(2, place), weight);
    add_to_sketch(&self->by_both, hash_with(hash_with(3, site), place), weight);
}

static struct pairs pairs_of(const struct sketch *sketch)
{
    struct pairs pairs = {-sketch->squares, sketch->weight * sketch->weight - sketch->squares};
    for (size_t index = 0; index < BUCKETS; index++)
        pairs.alike += (double)sketch->buckets[index] * sketch->buckets[index];
    return pairs;
}

static double share_alike(struct pairs pairs)
{
    return pairs.all > 0 ? CLAMP(pairs.alike / pairs.all, 0, 1) : 0;
}

/* `chance` is that of two samples from different places having one site. */
static double pairs_in_step(const struct overdispersion *self)
{
    struct pairs sites = pairs_of(&self->by_site);
    double same_place = MAX(pairs_of(&self->by_place).alike, 0);
    double same_both = pairs_of(&self->by_both).alike;
    double chance = share_alike((struct pairs){sites.alike - same_both, sites.all - same_place});
    return MAX(same_both - chance * same_place, 0) / MAX(1 - chance, LEAST_CHANCE_OF_DIFFERING);
}

double overdispersion_take(struct overdispersion *self)
{
    double dispersion = pairs_in_step(self) / MAX(self->by_site.weight, 1);
    *self = (struct overdispersion){0};
    return dispersion;
}
