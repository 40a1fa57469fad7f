#include "profile/analysis/sampling_error.h"

#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <math.h>
#include <string.h>

/* Where no timer sets the interval: the usual one of other profilers, and ours for a thread that is polled. */
#define USUAL_INTERVAL_NS (10.0 * MILLISECOND_NS)

struct range {
    double least;
    double most;
};

/* A merged profile has the comments of all its parts. Both are 0 if none has a positive number. */
static struct range range_in_comments(const struct profile *profile, const char *key)
{
    struct range range = {0};
    size_t length = strlen(key);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *text = profile_comment(profile, index);
        double number =
            g_str_has_prefix(text, key) && text[length] == '=' ? g_ascii_strtod(text + length + 1, NULL) : 0;
        if (isfinite(number) && number > 0)
            range = (struct range){range.least > 0 ? MIN(range.least, number) : number, MAX(range.most, number)};
    }
    return range;
}

static bool has_comment(const struct profile *profile, const char *start)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++)
        if (g_str_has_prefix(profile_comment(profile, index), start))
            return true;
    return false;
}

/* Under the governor, one sample stands for several ticks. Of merged profiles, the most governed counts. */
static double samples_per_tick(const struct profile *profile)
{
    double rate = range_in_comments(profile, "rate_hz").least;
    double effective = range_in_comments(profile, "effective_rate_hz").least;
    return rate > 0 && effective > 0 ? MIN(effective / rate, 1) : 1;
}

static double smallest_row(const struct profile *profile, uint32_t type)
{
    int64_t smallest = 0;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        int64_t value = profile_sample(profile, number).values[type];
        smallest = value > 0 && (smallest == 0 || value < smallest) ? value : smallest;
    }
    return (double)smallest;
}

/* Datadog's profiler does not say how few of its allocation samples it tracks, but its smallest row tells. */
static struct counting counting_of_heap(const struct profile *profile)
{
    int objects = profile_find_type(profile, TYPE_LIVE_OBJECTS);
    int allocations = profile_find_type(profile, TYPE_ALLOCATIONS);
    int taken = profile_find_type(profile, TYPE_ALLOCATION_SAMPLES);
    double weight = range_in_comments(profile, COMMENT_HEAP_WEIGHT).most;
    if (weight == 0 && objects >= 0) {
        weight = smallest_row(profile, (uint32_t)objects);
        if (allocations >= 0 && taken >= 0)
            weight = MAX(weight, profile_magnitude(profile, (uint32_t)allocations) /
                                     MAX(profile_magnitude(profile, (uint32_t)taken), 1));
    }
    return (struct counting){objects, 1 / MAX(weight, 1)};
}

/* Go samples by bytes, and scales alloc_objects up to match alloc_space. */
static int bytes_beside(const struct profile *profile, const char *name)
{
    g_autoptr(GString) other = g_string_new(name);
    return g_string_replace(other, "_objects", "_space", 1) > 0 ? profile_find_type(profile, other->str) : -1;
}

static struct counting counting_of(const struct profile *profile, uint32_t type)
{
    const char *name = profile_type_name(profile, type);
    const char *unit = profile_type_unit(profile, type);
    const struct profile_header *header = profile_get_header(profile);
    int taken = profile_find_type(profile, TYPE_ALLOCATION_SAMPLES);
    int ticks = MAX(profile_find_type(profile, TYPE_CPU_SAMPLES), profile_find_type(profile, "samples"));
    if (g_str_has_prefix(name, HEAP_TYPES_PREFIX))
        return counting_of_heap(profile);
    if (g_str_has_prefix(name, ALLOCATION_TYPES_PREFIX) && taken >= 0)
        return (struct counting){taken, 1};
    if (ticks >= 0 && (g_str_has_prefix(name, "cpu") || profile_types(profile)->len <= 2))
        return (struct counting){ticks, samples_per_tick(profile)};
    int sampled = bytes_beside(profile, name) >= 0 ? bytes_beside(profile, name) : (int)type;
    if (header->period > 1 &&
        strcmp(profile_type_unit(profile, (uint32_t)sampled), profile_string(profile, header->period_type.unit)) == 0)
        return (struct counting){sampled, samples_per_tick(profile) / (double)header->period};
    if (strcmp(unit, "nanoseconds") == 0)
        return (struct counting){(int)type, 1 / USUAL_INTERVAL_NS};
    return (struct counting){strcmp(unit, "count") == 0 ? (int)type : -1, 1};
}

static bool has_every_wait(const struct profile *profile)
{
    return has_comment(profile, "waits=exact") && !has_comment(profile, "waits=sampled");
}

static bool is_exact(const struct profile *profile, const char *type)
{
    if (g_strv_contains(WHOLE_HEAP_TYPES, type))
        return true;
    if (strcmp(type, TYPE_WAIT_COUNT) == 0)
        return has_every_wait(profile);
    return has_comment(profile, COMMENT_ALLOCATIONS "=exact") &&
           !has_comment(profile, COMMENT_ALLOCATIONS "=sampled") &&
           (g_str_has_prefix(type, ALLOCATION_TYPES_PREFIX) ||
            (g_str_has_prefix(type, HEAP_TYPES_PREFIX) && range_in_comments(profile, COMMENT_HEAP_WEIGHT).most <= 1));
}

static double stated_variance(const struct sampling_model *model, const struct sample *sample)
{
    return variance_in(&model->variances[VARIANCE_OWN], sample) + variance_in(&model->variances[VARIANCE_STEP], sample);
}

static double skipped_ratio(const struct sampling_model *model)
{
    double sums[2] = {0}; /* without samples, and with */
    for (uint32_t number = 0; number < profile_sample_count(model->profile); number++) {
        struct sample sample = profile_sample(model->profile, number);
        sums[sampling_count(model, &sample) > 0 || stated_variance(model, &sample) > 0] +=
            fabs((double)sample.values[model->type]);
    }
    return sums[1] > 0 ? sums[0] / sums[1] : 0;
}

struct sampling_model sampling_model_of(const struct profile *profile, uint32_t type)
{
    const char *name = profile_type_name(profile, type);
    enum sampling_kind sampled = has_comment(profile, "profiler=rbprof-bpf") ? SAMPLING_KNOWN : SAMPLING_UNKNOWN;
    struct sampling_model model = {
        .kind = is_exact(profile, name) ? SAMPLING_EXACT : sampled,
        .profile = profile,
        .type = type,
        .counting = counting_of(profile, type),
        .variances = {variance_columns_of(profile, name, VARIANCE_OWN),
                      variance_columns_of(profile, name, VARIANCE_STEP)},
        .of_memory = g_str_has_prefix(name, HEAP_TYPES_PREFIX) || g_str_has_prefix(name, ALLOCATION_TYPES_PREFIX),
        .of_wall_time = strcmp(name, TYPE_WALL_TIME) == 0,
        .time_column = strcmp(name, TYPE_WAIT_COUNT) == 0 ? profile_find_type(profile, TYPE_WALL_TIME) : -1,
        .has_every_wait = has_every_wait(profile),
    };
    model.fiber_ns = model.of_wall_time ? range_in_comments(profile, COMMENT_FIBER_WEIGHT).most : 0;
    if (model.kind == SAMPLING_KNOWN && g_str_has_prefix(name, ALLOCATION_TYPES_PREFIX))
        model.skipped_ratio = skipped_ratio(&model);
    return model;
}

double sampling_count(const struct sampling_model *model, const struct sample *sample)
{
    return model->counting.column >= 0 ? fabs((double)sample->values[model->counting.column]) * model->counting.factor
                                       : 1;
}

/* Unless it states its variance, a row of n samples is taken for a Poisson count: variance = value² / n. A timer is
 * steadier than that. */
struct sampling_error sampling_error_of(const struct sampling_model *model, const struct sample *sample)
{
    double value = fabs((double)sample->values[model->type]);
    double samples = sampling_count(model, sample);
    double stated = stated_variance(model, sample);
    /* Allocations without a sample are what is left of the VM's own count. */
    if (model->kind == SAMPLING_EXACT || (model->of_memory && samples == 0 && stated == 0))
        return (struct sampling_error){0};
    /* A row may lack value × skipped_ratio of the skipped allocations, which is taken as two standard errors. */
    double lacking = value * model->skipped_ratio / 2;
    if (stated > 0)
        return (struct sampling_error){stated, lacking};
    char digits[LABEL_DIGITS];
    if (model->fiber_ns > 0 &&
        g_str_has_prefix(profile_find_text(model->profile, sample, LABEL_THREAD_ID, digits), FIBERS_ID_PREFIX))
        return (struct sampling_error){.independent = value * MIN(value, model->fiber_ns)};
    double grain = samples > 0 ? value / samples : value;
    /* As with their time, below, one wait that was drawn stands for 10 ms of those like it. */
    if (model->time_column >= 0)
        grain = MAX(MIN(value, value * USUAL_INTERVAL_NS / MAX((double)sample->values[model->time_column], 1)), 1);
    const struct label *label = model->of_wall_time ? profile_find_label(model->profile, sample, LABEL_STATE) : NULL;
    const char *state = label ? profile_string(model->profile, label->text) : STATE_TEXT_HAD_CPU;
    /* CPU samples place or delimit these three states. The scheduler times the others, to within a tick. */
    bool on_cpu = strcmp(state, STATE_TEXT_HAD_CPU) == 0;
    if (model->has_every_wait && !on_cpu && strcmp(state, STATE_TEXT_WAITING_FOR_CPU) != 0 &&
        strcmp(state, STATE_TEXT_WAITING_FOR_GVL) != 0)
        return (struct sampling_error){.independent = MIN(value, grain) * grain};
    /* A wait may be one picked at random from many, or polled, so its sample stands for at least 10 ms at any rate. */
    if (!on_cpu)
        grain = MAX(grain, USUAL_INTERVAL_NS);
    return (struct sampling_error){value * grain, lacking};
}

struct sampled_sum sampled_value_of(const struct sampling_model *model, const struct sample *sample)
{
    int64_t value = sample->values[model->type];
    bool known = model->kind == SAMPLING_KNOWN && value != 0;
    return (struct sampled_sum){value, known ? sampling_error_of(model, sample) : (struct sampling_error){0}};
}
