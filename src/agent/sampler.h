/* The agent's recording under one set of sampling options: the recorder, and the registry of its processes. */
#pragma once

#include "agent/processes/process_registry.h"

struct sampler {
    struct ruby_catalog *catalog;
    struct scope *scope;
    struct process_registry *registry;
    struct recorder *recorder;
    struct notices *notices;
    uint64_t losses_logged[LOSS_CAUSES];
    guint refusals_logged; /* these two are of this period */
    guint unprobed_logged;
    guint features_logged;
};

/* Borrows the first two; `predecessor` may be NULL. When it returns, the sampling has begun. */
struct sampler *sampler_new(const struct agent_settings *settings, struct notices *notices,
                            const struct sampler *predecessor, GError **error);
void sampler_free(struct sampler *sampler); /* which can take a second or two */

/* Logs what cannot be profiled. */
void sampler_log_refusals(struct sampler *sampler);

/* Unless it is the last, the sampling goes on with no gap. The period gets the tags of these settings. */
struct period *sampler_close_period(struct sampler *sampler, const struct agent_settings *settings, bool last);
