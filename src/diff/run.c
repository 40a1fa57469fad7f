#include "diff/run.h"

#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <math.h>
#include <string.h>

/* Where no timer sets the interval: the usual one of other profilers, and ours for a thread that is polled. */
#define USUAL_INTERVAL_NS (10.0 * MILLISECOND_NS)

/* How many samples were taken for a row: its value in one column, times a factor. */
struct counting {
    int column; /* -1 if there is no telling, and then each row is one */
    double factor;
};

bool is_placeholder(const char *name)
{
    return strcmp(name, FRAME_LOST) == 0 || strcmp(name, FRAME_SKIPPED) == 0 || strcmp(name, FRAME_UNKNOWN) == 0 ||
           strcmp(name, FRAME_TRUNCATED) == 0;
}

static double number_in_comment(const struct profile *profile, const char *key)
{
    const char *text = comment_of(profile, key);
    double number = text ? g_ascii_strtod(text, NULL) : 0;
    return isfinite(number) && number > 0 ? number : 0;
}

/* Under the governor, one sample stands for several ticks. */
static double samples_a_tick(const struct profile *profile)
{
    double rate = number_in_comment(profile, "rate_hz");
    double effective = number_in_comment(profile, "effective_rate_hz");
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
    double weight = number_in_comment(profile, COMMENT_HEAP_WEIGHT);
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
        return (struct counting){ticks, samples_a_tick(profile)};
    int sampled = bytes_beside(profile, name) >= 0 ? bytes_beside(profile, name) : (int)type;
    if (header->period > 1 &&
        strcmp(profile_type_unit(profile, (uint32_t)sampled), profile_string(profile, header->period_type.unit)) == 0)
        return (struct counting){sampled, samples_a_tick(profile) / (double)header->period};
    if (strcmp(unit, "nanoseconds") == 0)
        return (struct counting){(int)type, 1 / USUAL_INTERVAL_NS};
    return (struct counting){strcmp(unit, "count") == 0 ? (int)type : -1, 1};
}

/* A merged profile has the comments of all its parts. */
static bool has_comment(const struct profile *profile, const char *text)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++)
        if (strcmp(profile_comment(profile, index), text) == 0)
            return true;
    return false;
}

static bool is_exact(const struct profile *profile, const char *type)
{
    return has_comment(profile, COMMENT_ALLOCATIONS "=exact") &&
           !has_comment(profile, COMMENT_ALLOCATIONS "=sampled") &&
           (g_str_has_prefix(type, ALLOCATION_TYPES_PREFIX) ||
            (g_str_has_prefix(type, HEAP_TYPES_PREFIX) && number_in_comment(profile, COMMENT_HEAP_WEIGHT) <= 1));
}

static const char *root_of(const struct run *run, const struct sample *sample)
{
    if (sample->location_count == 0)
        return "";
    const struct function *root = profile_function_at(run->profile, sample->locations[sample->location_count - 1]);
    return profile_string(run->profile, root->name);
}

static bool is_stackless(const struct run *run, const struct sample *sample)
{
    return sample->location_count == 1 && is_placeholder(root_of(run, sample));
}

/* Probes go in at some moment of Ruby's boot, so its allocations are split at random between its own stacks and
 * Skipped Samples. Only their sum is the same in every run. */
static bool is_of_boot(const struct run *run, const struct sample *sample)
{
    const char *root = run->of_memory ? root_of(run, sample) : "";
    return g_str_has_prefix(root, "<internal:") || strcmp(root, FRAME_NATIVE) == 0;
}

bool run_attributes(const struct run *run, const struct sample *sample)
{
    return sample->values[run->type] != 0 && !is_stackless(run, sample) && !is_of_boot(run, sample);
}

/* A row of n samples is taken for a Poisson count. A timer is steadier than that, so this errs toward a pass. */
static double variance_of(const struct run *run, const struct sample *sample, double samples)
{
    double value = fabs((double)sample->values[run->type]);
    double grain = samples > 0 ? value / samples : value;
    /* A wait may have been drawn from many, or polled, so a high rate does nothing for it. */
    const struct label *state = profile_find_label(run->profile, sample, LABEL_STATE);
    if (state && strcmp(profile_type_name(run->profile, run->type), TYPE_WALL_TIME) == 0 &&
        strcmp(profile_string(run->profile, state->text), STATE_TEXT_HAD_CPU) != 0)
        grain = MAX(grain, USUAL_INTERVAL_NS);
    return run->exact ? 0 : value * grain;
}

static void add_sample(struct run *run, const struct sample *sample, struct counting counting, uint32_t *counted_in,
                       uint32_t mark)
{
    double value = (double)sample->values[run->type];
    double samples = counting.column >= 0 ? fabs((double)sample->values[counting.column]) * counting.factor : 1;
    bool stackless = is_stackless(run, sample);
    double variance = stackless && run->of_memory ? 0 : variance_of(run, sample, samples);
    run->negative |= value < 0;
    run->samples += stackless ? 0 : samples;
    run->total.value += value;
    run->total.variance += variance;
    /* An exact count skips only its blind start, which is most of a short script's. */
    if (stackless && !(run->exact && strcmp(root_of(run, sample), FRAME_SKIPPED) == 0))
        run->lost += value;
    if (!run_attributes(run, sample)) {
        run->unattributed += value;
        return;
    }
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        uint32_t function = run->functions[sample->locations[depth]];
        if (counted_in[function] == mark)
            continue;
        counted_in[function] = mark;
        g_array_index(run->estimates, struct estimate, function).value += value;
        g_array_index(run->estimates, struct estimate, function).variance += variance;
    }
}

struct run *run_new(struct profile *profile, uint32_t type, bool filtered, struct interner *names)
{
    const char *type_name = profile_type_name(profile, type);
    bool of_heap = g_str_has_prefix(type_name, HEAP_TYPES_PREFIX);
    struct run *run = g_new(struct run, 1);
    *run = (struct run){
        .profile = profile,
        .type = type,
        .exact = is_exact(profile, type_name),
        .of_memory = of_heap || g_str_has_prefix(type_name, ALLOCATION_TYPES_PREFIX),
        .scale = 1,
        .functions = g_new(uint32_t, profile_location_count(profile)),
        .estimates = g_array_new(FALSE, TRUE, sizeof(struct estimate)),
    };
    for (uint32_t location = 0; location < profile_location_count(profile); location++) {
        const char *name = profile_string(profile, profile_function_at(profile, location)->name);
        run->functions[location] = interner_add(names, name, strlen(name));
    }
    g_array_set_size(run->estimates, interner_count(names));

    g_autofree uint32_t *counted_in = g_new0(uint32_t, interner_count(names));
    struct counting counting = counting_of(profile, type);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        /* The boot's sum is not to be had after a filter, nor in a heap, which lacks what was skipped. */
        bool partial = (of_heap || (filtered && run->of_memory)) &&
                       (is_of_boot(run, &sample) || (run->exact && strcmp(root_of(run, &sample), FRAME_SKIPPED) == 0));
        if (sample.values[type] != 0 && !partial)
            add_sample(run, &sample, counting, counted_in, number + 1);
    }
    run->total.grain = run->total.value > 0 ? run->total.variance / run->total.value : 0;
    return run;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    profile_free(run->profile);
    g_free(run->functions);
    g_array_unref(run->estimates);
    g_free(run);
}

struct estimate run_estimate(const struct run *run, uint32_t function)
{
    struct estimate estimate = function < run->estimates->len ? g_array_index(run->estimates, struct estimate, function)
                                                              : (struct estimate){0};
    estimate.grain = run->total.grain;
    return estimate;
}
