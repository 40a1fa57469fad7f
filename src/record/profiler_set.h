/* The profilers of one recording, each with its state. */
#pragma once

#include "profilers/profiler.h"

enum {
    MAX_PROFILERS = 8
};

struct profiler_set {
    const struct profiler_context *context;
    size_t count;
    const struct profiler *profilers[MAX_PROFILERS];
    void *states[MAX_PROFILERS];
};

void profiler_set_start(struct profiler_set *set, const struct profiler_context *context); /* those that are wanted */
void profiler_set_stop(struct profiler_set *set);

uint64_t profiler_set_tick(const struct profiler_set *set, uint64_t now_ns);
void profiler_set_before_flush(const struct profiler_set *set, uint64_t now_ns);
void profiler_set_close_period(const struct profiler_set *set, uint64_t now_ns);
