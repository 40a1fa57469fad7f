/* The agent's recording under one set of sampling options: the recorder, and the roster of its processes. */
#pragma once

#include "agent/metrics/metrics.h"
#include "agent/processes/process_registry.h"

struct sampler {
    struct ruby_catalog *catalog;
    struct scope *scope;
    struct process_registry *registry;
    struct recorder *recorder;
    struct notices *notices;
    uint64_t losses_told[LOSS_CAUSES];
    guint refusals_told; /* these two are of this period */
    guint unprobed_told;
};

/* Borrows the first two; `predecessor` may be NULL. When it returns, the sampling has begun. */
struct sampler *sampler_new(const struct agent_settings *settings, struct notices *notices,
                            const struct sampler *predecessor, GError **error);
void sampler_free(struct sampler *sampler); /* which can take a second or two */

/* Logs what cannot be profiled, and gives how many new reasons there were. */
uint32_t sampler_tell_refusals(struct sampler *sampler);

/* After the first the sampling goes on, with no gap. */
struct period *sampler_cut(struct sampler *sampler);
struct period *sampler_finish(struct sampler *sampler);
