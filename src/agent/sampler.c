#include "agent/sampler.h"

#include <inttypes.h>

struct sampler *sampler_new(const struct agent_settings *settings, struct notices *notices,
                            const struct sampler *predecessor, GError **error)
{
    const struct options *options = &settings->options;
    struct sampler *sampler = g_new0(struct sampler, 1);
    sampler->notices = notices;
    sampler->registry = registry_new(notices);
    registry_configure(sampler->registry, settings);
    struct recording_options recording = options->recorder;
    struct recorder_observer *observer = registry_observer(sampler->registry);
    observer->predecessor = predecessor ? predecessor->recorder : NULL;

    sampler->catalog = options_catalog(options, error);
    sampler->scope = sampler->catalog ? options_vetted_scope(options, sampler->catalog, error) : NULL;
    if (sampler->scope)
        sampler->recorder = recorder_new(&recording, sampler->catalog, sampler->scope, observer, error);
    if (!sampler->recorder)
        g_clear_pointer(&sampler, sampler_free);
    else if (recorder_stats(sampler->recorder)->kernel_names_hidden)
        notices_warn(notices, KERNEL_NAMES_HIDDEN);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    recorder_free(sampler->recorder);
    registry_free(sampler->registry);
    scope_free(sampler->scope);
    ruby_catalog_free(sampler->catalog);
    g_free(sampler);
}

static uint32_t tell(struct notices *notices, const GPtrArray *refusals, guint *told, const char *what)
{
    uint32_t count = refusals->len - *told;
    for (; *told < refusals->len; ++*told) {
        const struct refusal *refusal = refusals->pdata[*told];
        notices_warn(notices, "process %u %s: %s", refusal->first_pid, what, refusal->reason);
    }
    return count;
}

uint32_t sampler_tell_refusals(struct sampler *sampler)
{
    const struct stats *stats = recorder_stats(sampler->recorder);
    return tell(sampler->notices, stats->refusals, &sampler->refusals_told, "is not profiled") +
           tell(sampler->notices, stats->unprobed, &sampler->unprobed_told, "has no allocation profile");
}

static void prepare_to_close(struct sampler *sampler)
{
    recorder_reconsider(sampler->recorder);
    registry_refresh(sampler->registry);
    sampler_tell_refusals(sampler);
}

static struct period *close_period(struct sampler *sampler, struct profile *profile)
{
    const struct stats *stats = recorder_stats(sampler->recorder);
    sampler->refusals_told = sampler->unprobed_told = 0;
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++) {
        uint64_t count = stats->counts.losses[loss] - sampler->losses_told[loss];
        sampler->losses_told[loss] += count;
        if (count > 0)
            notices_warn(sampler->notices, "lost in this period: %" PRIu64 " %s(s): %s", count, loss_cause(loss)->noun,
                         loss_cause(loss)->explanation);
    }
    if (stats->governed_processes > 0)
        notices_warn(sampler->notices, "some processes are sampled less often, to stay within the overhead target; "
                                       "their totals are reweighted");
    return registry_close_period(sampler->registry, profile, recorder_start_ns(sampler->recorder) + stats->duration_ns);
}

struct period *sampler_cut(struct sampler *sampler)
{
    prepare_to_close(sampler);
    return close_period(sampler, recorder_cut(sampler->recorder));
}

struct period *sampler_finish(struct sampler *sampler)
{
    prepare_to_close(sampler);
    return close_period(sampler, recorder_finish(sampler->recorder));
}
