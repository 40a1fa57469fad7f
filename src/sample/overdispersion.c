#include "sample/overdispersion.h"

enum {
    BUCKETS = 1024 /* each sum of squares has a relative error of sqrt(2 / BUCKETS) at most */
};

/* Where nearly all samples have one site, chance explains every pair, and the quotient would be noise. */
#define LEAST_CHANCE_OF_DIFFERING 0.25

/* The change between windows is an average over all sites. Those of a program's rarer phases vary more than that. */
#define WINDOW_MARGIN 2

/* An AMS sketch: each key adds its weights to one bucket, with a sign of its own. The buckets' squares then add up to
 * those of the keys' totals, on average. */
struct sketch {
    float buckets[BUCKETS];
    double weight;
    double squares; /* of the samples' weights */
};

/* Sums of w₁ × w₂ over ordered pairs of samples. */
struct pairs {
    double alike; /* those with one key */
    double all;
};

struct overdispersion {
    struct sketch by_site;
    struct sketch by_place;
    struct sketch by_both;

    uint32_t window;
    double duty;
    struct sketch in_window; /* these two go by site */
    struct sketch in_last_window;
    double within_last_window; /* the share of its pairs that are alike */
    struct pairs within_windows;
    struct pairs across_windows;
    double unseen_squares; /* the sum of weight² × (1 - duty) over the windows */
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
    add_to_sketch(&self->in_window, hash_with(1, site), weight);
}

/* Of a sample from each. In one sketch, a sample is no pair with itself. */
static struct pairs pairs_of(const struct sketch *one, const struct sketch *other)
{
    double own = one == other ? one->squares : 0;
    struct pairs pairs = {-own, one->weight * other->weight - own};
    for (size_t index = 0; index < BUCKETS; index++)
        pairs.alike += (double)one->buckets[index] * other->buckets[index];
    return pairs;
}

static void add_pairs(struct pairs *sum, struct pairs part)
{
    sum->alike += part.alike;
    sum->all += part.all;
}

static double share_alike(struct pairs pairs)
{
    return pairs.all > 0 ? CLAMP(pairs.alike / pairs.all, 0, 1) : 0;
}

/* Each pair of windows counts by the product of their weights, both within them and across them. */
static void end_window(struct overdispersion *self)
{
    const struct sketch *window = &self->in_window;
    if (window->weight == 0)
        return;
    struct pairs across = pairs_of(window, &self->in_last_window);
    double within = share_alike(pairs_of(window, window));
    add_pairs(&self->across_windows, across);
    add_pairs(&self->within_windows, (struct pairs){across.all * (within + self->within_last_window) / 2, across.all});
    self->unseen_squares += window->weight * window->weight * (1 - self->duty);
    self->within_last_window = within;
    self->in_last_window = *window;
    self->in_window = (struct sketch){0};
}

void overdispersion_set_window(struct overdispersion *self, uint32_t window, double duty)
{
    if (window != self->window)
        end_window(self);
    self->window = window;
    self->duty = duty;
}

/* `chance` is that of two samples from different places having one site. */
static double pairs_in_step(const struct overdispersion *self)
{
    struct pairs sites = pairs_of(&self->by_site, &self->by_site);
    double same_place = MAX(pairs_of(&self->by_place, &self->by_place).alike, 0);
    double same_both = pairs_of(&self->by_both, &self->by_both).alike;
    double chance = share_alike((struct pairs){sites.alike - same_both, sites.all - same_place});
    return MAX(same_both - chance * same_place, 0) / MAX(1 - chance, LEAST_CHANCE_OF_DIFFERING);
}

/* The share of the work that changes from one window to the next. */
static double change_between_windows(const struct overdispersion *self)
{
    double within = share_alike(self->within_windows);
    return within > 0 ? MAX(1 - share_alike(self->across_windows) / within, 0) : 0;
}

double overdispersion_take(struct overdispersion *self)
{
    end_window(self);
    double pairs = pairs_in_step(self) + WINDOW_MARGIN * change_between_windows(self) * self->unseen_squares;
    double dispersion = pairs / MAX(self->by_site.weight, 1);
    *self = (struct overdispersion){0};
    return dispersion;
}
