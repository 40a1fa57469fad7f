#include "diff/comparison.h"

#include "profile/labels.h"

#include <string.h>

struct comparison *comparison_new(const struct criteria *criteria)
{
    struct comparison *comparison = g_new(struct comparison, 1);
    *comparison = (struct comparison){
        .criteria = *criteria,
        .runs = {g_ptr_array_new_with_free_func((GDestroyNotify)run_free),
                 g_ptr_array_new_with_free_func((GDestroyNotify)run_free)},
        .exact = true,
        .changes = g_array_new(FALSE, FALSE, sizeof(struct change)),
    };
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    if (!comparison)
        return;
    g_ptr_array_unref(comparison->runs[SIDE_BASE]);
    g_ptr_array_unref(comparison->runs[SIDE_NEW]);
    function_table_free(comparison->functions);
    g_clear_pointer(&comparison->endpoints, g_array_unref);
    g_free(comparison->reason);
    g_array_unref(comparison->changes);
    g_free(comparison);
}

static bool check_alike(const struct comparison *comparison, const struct run *first, const struct run *run,
                        GError **error)
{
    const char *type = profile_type_name(run->profile, run->type);
    const char *unit = profile_type_unit(run->profile, run->type);
    if (strcmp(type, comparison->type) != 0 || strcmp(unit, comparison->unit) != 0)
        return fail(error, "it has %s in %s, and the base has %s in %s", type, unit, comparison->type,
                    comparison->unit);

    /* These count samples, so they grow with the rate and not with the work. */
    bool counts_ticks = strcmp(type, TYPE_CPU_SAMPLES) == 0 || strcmp(type, "samples") == 0;
    if (counts_ticks && !comparison->criteria.normalize &&
        profile_get_header(run->profile)->period != profile_get_header(first->profile)->period)
        return fail(error, "it was sampled at another rate than the base; compare a type of time, or use --normalize");
    if (strcmp(type, TYPE_ALLOCATION_SAMPLES) == 0 && !run->exact)
        return fail(error, "its %s follow the sampling rate; compare %s", type, TYPE_ALLOCATIONS);
    if (run->negative)
        return fail(error,
                    "it has negative values, so it is itself a difference; give the profiles that were recorded");
    return true;
}

bool comparison_add(struct comparison *comparison, enum side side, struct profile *profile, uint32_t type,
                    GError **error)
{
    struct run *run = run_new(profile, type, comparison->criteria.filtered, comparison->criteria.hiding);
    g_ptr_array_add(comparison->runs[side], run);
    if (!comparison->type) {
        comparison->type = profile_type_name(profile, type);
        comparison->unit = profile_type_unit(profile, type);
    }
    comparison->exact &= run->exact && !comparison->endpoints;
    comparison->samples[side] += run->samples;
    const GPtrArray *bases = comparison->runs[SIDE_BASE];
    return check_alike(comparison, bases->len > 0 ? bases->pdata[0] : run, run, error);
}

void comparison_visit_stacks(const struct comparison *comparison,
                             void (*visit)(void *context, const struct compared_stack *stack), void *context)
{
    uint32_t count = function_table_count(comparison->functions);
    g_autofree uint32_t *functions = g_new(uint32_t, count);
    g_autofree uint32_t *depths = g_new(uint32_t, count);
    for (enum side side = 0; side < SIDES; side++) {
        const GPtrArray *runs = comparison->runs[side];
        for (guint index = 0; index < runs->len; index++) {
            const struct run *run = runs->pdata[index];
            g_autofree uint32_t *counted_in = g_new0(uint32_t, count);
            for (uint32_t number = 0; number < profile_sample_count(run->profile); number++) {
                struct sample sample;
                if (!run_charged_sample(run, number, &sample))
                    continue;
                double value = (double)sample.values[run->type] * run->scale / runs->len;
                struct compared_stack stack = {side, value, 0, functions, depths};
                for (size_t depth = 0; depth < sample.location_count; depth++) {
                    uint32_t function = run->functions[sample.locations[depth]];
                    if (counted_in[function] == number + 1)
                        continue;
                    counted_in[function] = number + 1;
                    depths[stack.count] = (uint32_t)(sample.location_count - depth);
                    functions[stack.count++] = function;
                }
                visit(context, &stack);
            }
        }
    }
}
