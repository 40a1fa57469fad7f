/* A profile's columns and its periods. */
#include "profile/labels.h"
#include "sample/builder_internal.h"
#include "util/interner.h"

enum {
    NO_COLUMN = -1
};

static void start_profile(struct profile_builder *builder)
{
    const struct recording_options *options = &builder->options;
    const struct {
        const char *name;
        const char *unit;
        bool wanted;
        uint32_t variance_parts; /* that it states, from the first */
    } types[VALUE_KINDS] = {
        [VALUE_CPU_TIME] = {TYPE_CPU_TIME, "nanoseconds", options->cpu},
        [VALUE_CPU_SAMPLES] = {TYPE_CPU_SAMPLES, "count", options->cpu},
        [VALUE_WALL_TIME] = {TYPE_WALL_TIME, "nanoseconds", options->wall},
        [VALUE_WAIT_COUNT] = {TYPE_WAIT_COUNT, "count", options->wall},
        [VALUE_ALLOCATIONS] = {TYPE_ALLOCATIONS, "count", options->allocations, VARIANCE_PARTS},
        [VALUE_ALLOCATION_SAMPLES] = {TYPE_ALLOCATION_SAMPLES, "count", options->allocations},
        [VALUE_ALLOCATED_BYTES] = {TYPE_ALLOCATED_BYTES, "bytes", options->allocations, VARIANCE_PARTS},
        [VALUE_LIVE_OBJECTS] = {TYPE_LIVE_OBJECTS, "count", options->heap_every > 0, 1},
        [VALUE_LIVE_BYTES] = {TYPE_LIVE_BYTES, "bytes", options->heap_every > 0 && options->heap_sizes, 1},
        [VALUE_RSS_GROWTH] = {TYPE_RSS_GROWTH, "bytes", options->rss, 1},
        [VALUE_TIMELINE] = {TYPE_TIMELINE, "nanoseconds", options->timeline},
    };
    builder->profile = profile_new();
    builder->serial++;
    builder->timed_rows = 0;
    builder_start_labels(builder);
    for (size_t kind = 0; kind < VALUE_KINDS; kind++)
        builder->columns[kind] = types[kind].wanted
                                     ? (int)profile_add_type(builder->profile, types[kind].name, types[kind].unit)
                                     : NO_COLUMN;
    for (size_t kind = 0; kind < VALUE_KINDS; kind++)
        for (uint32_t part = 0; types[kind].wanted && part < types[kind].variance_parts; part++)
            builder->variances[kind][part] = variance_add_types(builder->profile, types[kind].name, part);
    if (options->rss && !options->cpu && !options->wall)
        profile_header(builder->profile)->default_type = (uint32_t)builder->columns[VALUE_RSS_GROWTH];
    if (options->heap_every > 0 && !options->cpu && !options->wall)
        profile_header(builder->profile)->default_type =
            (uint32_t)builder->columns[options->heap_sizes ? VALUE_LIVE_BYTES : VALUE_LIVE_OBJECTS];
    profile_header(builder->profile)->period_type =
        g_array_index(profile_types(builder->profile), struct value_type, 0);
    profile_header(builder->profile)->period =
        options->cpu || options->wall ? (int64_t)(SECOND_NS / options->rate_hz) : 1;
}

struct profile_builder *builder_new(const struct recording_options *options)
{
    struct profile_builder *builder = g_new0(struct profile_builder, 1);
    builder->options = *options;
    label_rules_ref(options->label_rules);
    builder->endpoints = endpoints_new();
    builder->request_times = request_times_new();
    start_profile(builder);
    return builder;
}

void builder_free(struct profile_builder *builder)
{
    if (!builder)
        return;
    profile_free(builder->profile);
    endpoints_free(builder->endpoints);
    request_times_free(builder->request_times);
    interner_free(builder->owners);
    for (size_t key = ROW_PID; key < QUOTAS; key++)
        label_quota_free(builder->quotas[key]);
    for (size_t index = 0; index < MAX_OWN_LABELS; index++)
        label_quota_free(builder->own_quotas[index]);
    label_rules_unref(builder->options.label_rules);
    g_free(builder);
}

void builder_set_clock(struct profile_builder *builder, int64_t epoch_offset_ns)
{
    builder->epoch_offset_ns = epoch_offset_ns;
}

struct builder_losses builder_losses(const struct profile_builder *builder)
{
    return builder->losses;
}

struct endpoints *builder_endpoints(struct profile_builder *builder)
{
    return builder->endpoints;
}

struct request_times *builder_request_times(struct profile_builder *builder)
{
    return builder->options.wall ? builder->request_times : NULL;
}

void builder_add_value(struct profile_builder *builder, row_id row, enum value_kind kind, uint64_t value)
{
    if (row != ROW_NONE && builder->columns[kind] != NO_COLUMN)
        profile_add_value(builder->profile, row, (uint32_t)builder->columns[kind], (int64_t)value);
}

void builder_add_variance(struct profile_builder *builder, row_id row, enum value_kind kind, enum variance_part part,
                          double variance)
{
    if (row != ROW_NONE && builder->columns[kind] != NO_COLUMN)
        variance_add(builder->profile, row, &builder->variances[kind][part], variance, (double)PROFILE_MAX_TOTAL);
}

struct profile *builder_profile(struct profile_builder *builder)
{
    return builder->profile;
}

struct profile *builder_take_profile(struct profile_builder *builder)
{
    builder_finish_requests(builder);
    request_times_age(builder->request_times);
    endpoints_age(builder->endpoints);
    struct profile *finished = builder->profile;
    start_profile(builder);
    return finished;
}
