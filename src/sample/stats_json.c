/* The statistics of a recording as `--stats` writes it. */
#include "sample/stats.h"
#include "util/json.h"

#include <math.h>

enum {
    JSON_VERSION = 1
};

static json_t *gvl_waits_to_json(const struct stats *stats)
{
    json_t *list = json_array();
    g_autoptr(GArray) waits = digest_gvl_waits(stats->digest);
    for (guint index = 0; index < waits->len; index++) {
        const struct pid_total *total = &g_array_index(waits, struct pid_total, index);
        json_array_append_new(list,
                              json_pack("{sI sI}", "pid", (json_int_t)total->pid, "wait_ns", (json_int_t)total->value));
    }
    return list;
}

static json_t *governor_to_json(const struct stats *stats)
{
    return json_pack("{so sb sI sI sb sb sI}", "target_percent",
                     stats->overhead_target > 0 ? json_real(100 * stats->overhead_target) : json_null(), "acted",
                     stats->governed_processes > 0, "processes", (json_int_t)stats->governed_processes,
                     "longest_stride", (json_int_t)stats->longest_stride, "polled", stats->polled, "gc_probes_rested",
                     stats->gc_probes_rested, "drawn_waits", (json_int_t)stats->counts.drawn_waits);
}

static json_t *refusals_to_json(const GPtrArray *reasons)
{
    json_t *refusals = json_array();
    for (guint index = 0; index < reasons->len; index++) {
        const struct refusal *refusal = reasons->pdata[index];
        json_array_append_new(refusals,
                              json_pack("{ss sI sI}", "reason", refusal->reason, "first_pid",
                                        (json_int_t)refusal->first_pid, "processes", (json_int_t)refusal->processes));
    }
    return refusals;
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *allocations_to_json(const struct stats *stats)
{
    json_t *allocations = json_object();
    set_count(allocations, "objects", stats->counts.allocations);
    set_count(allocations, "samples", stats->counts.allocation_samples);
    set_count(allocations, "skipped", stats->counts.skipped_allocations);
    set_count(allocations, "heap_thinnings", stats->counts.thinnings);
    json_object_set_new(allocations, "lowest_duty", json_real(stats->lowest_duty));
    json_object_set_new(allocations, "skipped_minor_gcs", json_boolean(stats->skipped_minor_gcs));
    json_object_set_new(allocations, "lowest_buffer_duty", json_real(stats->lowest_buffer_duty));
    json_object_set_new(allocations, "unprobed", refusals_to_json(stats->unprobed));
    return allocations;
}

static json_t *heaps_to_json(const struct stats *stats)
{
    json_t *heaps = json_array();
    for (guint index = 0; index < stats->growths->len; index++) {
        const struct growth *growth = &g_array_index(stats->growths, struct growth, index);
        json_t *heap = json_object();
        set_count(heap, "pid", growth->image.pid);
        set_count(heap, "first_rss_bytes", growth->first_rss_bytes);
        set_count(heap, "last_rss_bytes", growth->last_rss_bytes);
        set_count(heap, "first_live_slots", growth->first_slots);
        set_count(heap, "last_live_slots", growth->last_slots);
        set_count(heap, "tracked_objects", growth->tracked_objects);
        set_count(heap, "tracked_bytes", growth->tracked_bytes);
        set_count(heap, "tracked_objects_standard_error", (uint64_t)sqrt(growth->objects_variance));
        set_count(heap, "tracked_bytes_standard_error", (uint64_t)sqrt(growth->bytes_variance));
        json_array_append_new(heaps, heap);
    }
    return heaps;
}

static json_t *growth_to_json(const struct stats *stats)
{
    json_t *growth = json_pack("{sI}", "anonymous_growth_bytes", (json_int_t)stats->growth.counted_bytes);
    set_count(growth, "new_bytes", stats->growth.new_bytes);
    set_count(growth, "copied_bytes", stats->growth.copied_bytes);
    set_count(growth, "stackless_bytes", stats->growth.stackless_bytes);
    set_count(growth, "samples", stats->counts.fault_samples);
    return growth;
}

char *stats_to_json(const struct stats *stats)
{
    json_t *losses = json_object();
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++)
        set_count(losses, loss_cause(loss)->key, stats->counts.losses[loss]);

    json_t *cost = json_object();
    set_count(cost, "bpf_ns", stats->counts.bpf_ns);
    set_count(cost, "profiler_cpu_ns", stats->counts.own_cpu_ns);
    set_count(cost, "profiler_peak_rss_bytes", stats->peak_rss_bytes);

    json_t *root = json_pack("{si s{ss ss ss}}", "version", JSON_VERSION, "units", "_ns", "nanoseconds", "_bytes",
                             "bytes", "_hz", "samples a second of CPU time");
    set_count(root, "duration_ns", stats->duration_ns);
    set_count(root, "rate_hz", stats->rate_hz);
    set_count(root, "processes", stats->processes);
    set_count(root, "samples", stats->counts.samples);
    set_count(root, "truncated_samples", stats->counts.truncated);
    set_count(root, "samples_in_mid_call", stats->counts.half_pushed);
    set_count(root, "waits", stats->counts.waits);
    set_count(root, "native_stacks", stats->counts.native_stacks);
    set_count(root, "gc_ns", (uint64_t)digest_gc_ns(stats->digest));
    json_object_set_new(root, "effective_rate_hz", json_real(stats_effective_rate(stats, &(struct counts){0})));
    json_object_set_new(root, "gvl_waits", gvl_waits_to_json(stats));
    json_object_set_new(root, "governor", governor_to_json(stats));
    json_object_set_new(root, "losses", losses);
    json_object_set_new(root, "cost", cost);
    json_object_set(root, "rubies", stats->rubies);
    json_object_set_new(root, "refused", refusals_to_json(stats->refusals));
    json_object_set_new(root, "allocations", allocations_to_json(stats));
    json_object_set_new(root, "heaps", heaps_to_json(stats));
    json_object_set_new(root, "rss", growth_to_json(stats));
    json_t *deaths = json_object();
    for (enum death_cause cause = 0; cause < DEATH_CAUSES; cause++)
        set_count(deaths, death_cause_name(cause), stats->counts.deaths[cause]);
    json_object_set_new(root, "deaths", deaths);
    json_object_set(root, "last_stacks", stats->deaths);
    return json_finish(root);
}
