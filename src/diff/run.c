#include "diff/run.h"

#include "diff/repeatability.h"
#include "profile/analysis/holders.h"
#include "profile/labels.h"

#include <string.h>

bool is_placeholder(const char *name)
{
    return strcmp(name, FRAME_LOST) == 0 || strcmp(name, FRAME_SKIPPED) == 0 || strcmp(name, FRAME_UNKNOWN) == 0 ||
           strcmp(name, FRAME_TRUNCATED) == 0;
}

static const char *name_at(const struct profile *profile, const struct sample *sample, size_t depth)
{
    return profile_string(profile, profile_function_at(profile, sample->locations[depth])->name);
}

struct sample run_trim_sample(const struct run *run, struct sample sample)
{
    const struct profile *profile = run->profile;
    /* Of a heap's path, the holder is the root, with the variable if the root is a method. */
    if (run->of_holders && sample.location_count > 1) {
        size_t kept = profile_function_at(profile, sample.locations[sample.location_count - 1])->file ? 2 : 1;
        sample.locations += sample.location_count - kept;
        sample.location_count = kept;
    }
    /* With --native, the collector's own C frames are above it. */
    size_t reach = profile_find_label(profile, &sample, LABEL_EVENT) ? sample.location_count : 1;
    for (size_t depth = 0; depth < MIN(reach, sample.location_count); depth++)
        if (strcmp(name_at(profile, &sample, depth), FRAME_GARBAGE_COLLECTION) == 0)
            sample.location_count = depth + 1;
    return run->hider ? hider_apply(run->hider, sample) : sample;
}

/* Adds the sample to the run's sums, and says whether its functions are charged with it. With `lacks_boot`, the profile
 * has only a part of the boot's allocations, so they are left out. */
static bool add_sample(struct run *run, const struct sample *sample, enum repeatability repeatability, bool lacks_boot,
                       struct sampling_error *error)
{
    double value = (double)sample->values[run->type];
    const char *root = sample->location_count > 0 ? name_at(run->profile, sample, sample->location_count - 1) : "";
    bool stackless = sample->location_count == 1 && is_placeholder(root);
    /* Probes go in at some moment of Ruby's boot, so its allocations are split at random between its own stacks and
     * Skipped Samples. Only their sum is the same in every run. An exact count skips nothing once they are in. */
    bool of_boot = run->model.of_memory && (g_str_has_prefix(root, "<internal:") || strcmp(root, FRAME_NATIVE) == 0 ||
                                            (run->exact && strcmp(root, FRAME_SKIPPED) == 0));
    if (value == 0 || (of_boot && lacks_boot))
        return false;
    run->negative |= value < 0;
    run->samples += stackless ? 0 : sampling_count(&run->model, sample);
    if (repeatability == REPEATS_NEVER && !of_boot) {
        run->left_out += value;
        return false;
    }
    run->total.value += value;
    sampling_error_add(error, sampling_error_of(&run->model, sample));
    if (stackless || of_boot) {
        run->unattributed += value;
        run->lost += of_boot ? 0 : value;
        return false;
    }
    run->total.unsteady += repeatability == REPEATS_EXACTLY ? 0 : value;
    return true;
}

struct run *run_new(struct profile *profile, uint32_t type, bool filtered, const struct hiding *hiding)
{
    struct sampling_model model = sampling_model_of(profile, type);
    struct run *run = g_new(struct run, 1);
    *run = (struct run){
        .profile = profile,
        .type = type,
        .model = model,
        .exact = model.kind == SAMPLING_EXACT,
        .of_holders = profile_has_holders(profile),
        .scale = 1,
        .hider = hiding && hiding_is_on(hiding) ? hider_new(hiding, profile) : NULL,
    };
    run->repeats = run->exact && !run->of_holders ? repeatability_of_samples(profile)
                                                  : g_new0(uint8_t, profile_sample_count(profile));
    /* A live heap has no Skipped Samples, and a filter may have dropped them. */
    bool lacks_boot = filtered || g_str_has_prefix(profile_type_name(profile, type), HEAP_TYPES_PREFIX);
    struct sampling_error error = {0};
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (!add_sample(run, &sample, run->repeats[number], lacks_boot, &error))
            run->repeats[number] = REPEATS_NEVER;
    }
    run->total.variance = sampling_variance_of(error);
    run->total.grain = run->total.value > 0 ? error.independent / run->total.value : 0;
    return run;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    profile_free(run->profile);
    hider_free(run->hider);
    g_free(run->repeats);
    g_free(run->estimates);
    g_free(run);
}

bool run_charged_sample(const struct run *run, uint32_t number, struct sample *sample)
{
    if (run->repeats[number] == REPEATS_NEVER)
        return false;
    *sample = run_trim_sample(run, profile_sample(run->profile, number));
    return true;
}

void run_tally(struct run *run, const uint32_t *functions, uint32_t count)
{
    g_free(run->estimates);
    run->estimates = g_new0(struct estimate, count);
    run->functions = functions;
    g_autofree struct sampling_error *errors = g_new0(struct sampling_error, count);
    g_autofree uint32_t *counted_in = g_new0(uint32_t, count); /* so that recursion counts once */
    g_autofree bool *line_is_counted = g_new0(bool, profile_location_count(run->profile));
    for (uint32_t number = 0; number < profile_sample_count(run->profile); number++) {
        struct sample sample;
        if (!run_charged_sample(run, number, &sample))
            continue;
        double value = (double)sample.values[run->type];
        struct sampling_error error = sampling_error_of(&run->model, &sample);
        if (run->repeats[number] == REPEATS_AT_LEAST_ONCE && sample.location_count > 0 &&
            !line_is_counted[sample.locations[0]]) {
            line_is_counted[sample.locations[0]] = true;
            run->estimates[functions[sample.locations[0]]].lines++;
        }
        for (size_t depth = 0; depth < sample.location_count; depth++) {
            uint32_t function = functions[sample.locations[depth]];
            if (counted_in[function] == number + 1)
                continue;
            counted_in[function] = number + 1;
            run->estimates[function].value += value;
            run->estimates[function].unsteady += run->repeats[number] == REPEATS_EXACTLY ? 0 : value;
            sampling_error_add(&errors[function], error);
        }
    }
    for (uint32_t function = 0; function < count; function++) {
        run->estimates[function].variance = sampling_variance_of(errors[function]);
        run->estimates[function].grain = run->total.grain;
    }
}
