#include "diff/noise.h"

#include <math.h>

enum {
    MAX_TERMS = 2000
};

#define NORMAL_FREEDOM 1000 /* from here, Student's distribution is taken for the normal one */

/* The regularized incomplete beta function, for an x of at most a half, by its hypergeometric series. */
static double beta_below(double x, double a, double b)
{
    double term = 1;
    double sum = 1;
    for (int index = 0; index < MAX_TERMS && term > sum * 1e-12; index++) {
        term *= x * (a + b + index) / (a + 1 + index);
        sum += term;
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / a * sum;
}

double student_tail(double t, double freedom)
{
    if (freedom >= NORMAL_FREEDOM)
        return erfc(t / G_SQRT2) / 2;
    double x = freedom / (freedom + t * t);
    return MAX(x < 0.5 ? beta_below(x, freedom / 2, 0.5) : 1 - beta_below(1 - x, 0.5, freedom / 2), 0) / 2;
}

static double p_value_of(double change, double variance, double freedom)
{
    if (change == 0)
        return 1;
    return variance > 0 ? student_tail(fabs(change) / sqrt(variance), freedom) : 0;
}

static struct estimate mean_of(const struct estimate *estimates, size_t count)
{
    struct estimate sum = {0};
    for (size_t index = 0; index < count; index++) {
        sum.value += estimates[index].value;
        sum.variance += estimates[index].variance;
        sum.grain += estimates[index].grain;
    }
    double runs = (double)count;
    return (struct estimate){
        .value = sum.value / runs, .variance = sum.variance / (runs * runs), .grain = sum.grain / (runs * runs)};
}

/* Of b - a. A side with few, heavy samples understates its own variance, so the result is at least the variance under
 * the null hypothesis, a.value × grain_b + b.value × grain_a, where a grain is the value of one sample. */
static double sampling_variance(struct estimate a, struct estimate b)
{
    double grain_a = a.value > 0 ? a.variance / a.value : a.grain;
    double grain_b = b.value > 0 ? b.variance / b.value : b.grain;
    return MAX(a.variance + b.variance, a.value * grain_b + b.value * grain_a);
}

struct moments {
    double mean;
    double squares; /* of the distances from it, added up */
    double count;
};

static void add_value(struct moments *moments, double value)
{
    double step = value - moments->mean;
    moments->mean += step / ++moments->count;
    moments->squares += step * (value - moments->mean);
}

/* What the spread between runs says of a change. */
struct spread {
    double change;
    double variance;     /* of the change */
    double run_variance; /* of one run's value */
    double freedom;
};

static double scaled(const struct estimate *estimate, double offset)
{
    return offset > 0 ? log(estimate->value + offset) : estimate->value;
}

/* With an offset, of the logarithms of the values plus that. */
static struct spread spread_of(const struct design *design, const struct estimate *base, size_t base_runs,
                               const struct estimate *new, size_t new_runs, double offset)
{
    struct moments a = {0};
    struct moments b = {0};
    for (size_t index = 0; index < new_runs; index++)
        add_value(&b, scaled(&new[index], offset) - (design->paired ? scaled(&base[index], offset) : 0));
    if (design->paired) {
        double variance = b.squares / (b.count - 1);
        return (struct spread){b.mean, variance / b.count, variance / 2, b.count - 1};
    }
    for (size_t index = 0; index < base_runs; index++)
        add_value(&a, scaled(&base[index], offset));
    double freedom = a.count + b.count - 2;
    double pooled = (a.squares + b.squares) / freedom;
    double most = design->independent_runs;
    double variance = pooled * (1 / fmin(a.count, most) + 1 / fmin(b.count, most));
    /* Welch's if that is more, as when the side with fewer runs is the noisier. */
    if (a.count > 1 && b.count > 1)
        variance = fmax(variance, a.squares / (a.count - 1) / a.count + b.squares / (b.count - 1) / b.count);
    return (struct spread){b.mean - a.mean, variance, pooled, freedom};
}

struct difference difference_of(const struct design *design, const struct estimate *base, size_t base_runs,
                                const struct estimate *new, size_t new_runs)
{
    struct estimate a = mean_of(base, base_runs);
    struct estimate b = mean_of(new, new_runs);
    double change = b.value - a.value;
    double sampling = sampling_variance(a, b);
    double assumed = pow(design->assumed_spread, 2);
    if (base_runs + new_runs == 2) {
        double variance = sampling + 2 * assumed * a.value * b.value;
        return (struct difference){a.value, b.value, sqrt(variance), p_value_of(change, variance, INFINITY)};
    }

    /* The spread between runs is proportional to the value, so the t-test is on log(value + one sample). */
    double one_sample = MAX(MAX(base[0].grain, new[0].grain), 1);
    struct spread logs = spread_of(design, base, base_runs, new, new_runs, one_sample);
    double p_value = fmax(p_value_of(change, sampling, INFINITY),
                          p_value_of(logs.change * change > 0 ? logs.change : 0, logs.variance, logs.freedom));
    /* Student's t has little power with two or three runs, so what the test for one run a side finds counts too. */
    if (assumed > 0 && logs.change * change > 0) {
        double of_one_run = 2 * fmax(assumed, logs.run_variance) * a.value * b.value;
        p_value = fmin(p_value, fmax(p_value_of(change, sampling + of_one_run, INFINITY),
                                     p_value_of(logs.change, 2 * logs.run_variance, INFINITY)));
    }
    double variance = fmax(sampling, spread_of(design, base, base_runs, new, new_runs, 0).variance);
    return (struct difference){a.value, b.value, sqrt(variance), p_value};
}
