#include "agent/sampler.h"

#include <inttypes.h>

struct sampler *sampler_new(const struct agent_settings *settings, struct notices *notices,
                            const struct sampler *predecessor, GError **error)
{
    const struct options *options = &settings->options;
    struct sampler *sampler = g_new0(struct sampler, 1);
    sampler->notices = notices;
    sampler->registry = registry_new(notices);
    registry_set_rules(sampler->registry, settings);

    sampler->catalog = options_catalog(options, error);
    sampler->scope = sampler->catalog ? options_vetted_scope(options, sampler->catalog, error) : NULL;
    if (sampler->scope)
        sampler->recorder =
            recorder_new(&options->recorder, sampler->catalog, sampler->scope, registry_observer(sampler->registry),
                         predecessor ? predecessor->recorder : NULL, error);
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

static void log_new(struct notices *notices, const GPtrArray *refusals, guint *logged, const char *what)
{
    for (; *logged < refusals->len; ++*logged) {
        const struct refusal *refusal = refusals->pdata[*logged];
        notices_warn(notices, "process %u %s: %s", refusal->first_pid, what, refusal->reason);
    }
}

void sampler_log_refusals(struct sampler *sampler)
{
    const struct stats *stats = recorder_stats(sampler->recorder);
    log_new(sampler->notices, stats->refusals, &sampler->refusals_logged, "is not profiled");
    log_new(sampler->notices, stats->unprobed, &sampler->unprobed_logged, "has no allocation profile");
    for (; sampler->features_logged < stats->lost_features->len; sampler->features_logged++)
        notices_warn(sampler->notices, "%s", (const char *)stats->lost_features->pdata[sampler->features_logged]);
}

struct period *sampler_close_period(struct sampler *sampler, const struct agent_settings *settings, bool last)
{
    recorder_reconsider(sampler->recorder);
    registry_refresh(sampler->registry);
    sampler_log_refusals(sampler);
    struct profile *profile = last ? recorder_finish(sampler->recorder) : recorder_cut(sampler->recorder);

    const struct stats *stats = recorder_stats(sampler->recorder);
    sampler->refusals_logged = sampler->unprobed_logged = 0;
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++) {
        uint64_t count = stats->counts.losses[loss] - sampler->losses_logged[loss];
        sampler->losses_logged[loss] += count;
        if (count > 0)
            notices_warn(sampler->notices, "lost in this period: %" PRIu64 " %s(s): %s", count, loss_cause(loss)->noun,
                         loss_cause(loss)->explanation);
    }
    if (stats->governed_processes > 0)
        notices_warn(sampler->notices, "some processes are sampled less often, to stay within the overhead target; "
                                       "their totals are reweighted");
    return registry_close_period(sampler->registry, settings, profile,
                                 recorder_start_ns(sampler->recorder) + stats->duration_ns);
}
