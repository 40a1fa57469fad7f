#include "sample/stats.h"

#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_GROWTHS = 1024,
    MAX_REFUSALS = 64,
    MAX_REFUSED_PIDS = 32768,
    MAX_DEATHS = 20,
};

static const struct loss_cause CAUSES[LOSS_CAUSES] = {
    [LOSS_BUFFER_FULL] = {"buffer_full", "sample", "did not fit in the ring buffer (Lost Samples); lower --rate"},
    [LOSS_UNRECOGNISED] = {"unrecognised", "sample", "came before the process was recognised (Unknown Frame)"},
    [LOSS_UNEXAMINED] = {"unexamined", "sample", "came from processes that were not examined in time, and may be Ruby"},
    [LOSS_UNREADABLE] = {"unreadable", "sample", "had a frame that could not be read (Unknown Frame)"},
    [LOSS_DETAILS] = {"waits_and_pauses", "record", "of waits or GC pauses did not fit in the ring buffer"},
    [LOSS_TIMESTAMPS] = {"timestamps", "sample", "found the timeline full, and went without a time; use --period"},
    [LOSS_PROCESS_EVENTS] = {"process_events", "report", "of new or ended processes did not fit in the ring buffer"},
    [LOSS_PROCESS_TABLE] = {"process_table_full", "attempt", "to follow a process found no room; narrow the target"},
    [LOSS_THREAD_TABLE] = {"thread_table_full", "attempt", "to time a thread found no room; narrow the target"},
    [LOSS_ALLOCATIONS] = {"allocations", "record", "of allocations found no room (Lost Samples or Skipped Samples)"},
    [LOSS_OBJECTS] = {"tracked_objects", "sampled object", "could not be followed, so the live heap is too small"},
    [LOSS_FAULTS] = {"page_faults", "record",
                     "of page faults did not fit in the ring buffer, so rss-growth is too small"},
    [LOSS_NATIVE_FRAMES] = {"native_frames", "stack", "may lack some C frames (Unknown Native Frames)"},
    [LOSS_TRACE_IDS] = {"trace_ids", "sample", "found the profile full, and went without trace ids; use --period"},
    [LOSS_LABELS] = {"process_and_thread_labels", "sample",
                     "found the profile full, and went without a process or thread label; use --period"},
    [LOSS_SCHEDULER_HOOK] = {"scheduler_hook", "attempt",
                             "to attach the scheduler hook failed, so wall time was polled; check ulimit -n"},
    [LOSS_POLLED_STACKS] = {"polled_stacks", "poll", "could not read a thread, or came as it ended (Unknown Frame)"},
};

const struct loss_cause *loss_cause(enum loss loss)
{
    return &CAUSES[loss];
}

const char *death_cause_name(enum death_cause cause)
{
    static const char *const NAMES[DEATH_CAUSES] = {[DEATH_SEGV] = "SIGSEGV",
                                                    [DEATH_BUS] = "SIGBUS",
                                                    [DEATH_ABORT] = "SIGABRT",
                                                    [DEATH_KILL] = "SIGKILL",
                                                    [DEATH_OUT_OF_MEMORY] = "OOM"};
    return NAMES[cause];
}

static void free_refusal(gpointer data)
{
    struct refusal *refusal = data;
    g_free(refusal->reason);
    g_hash_table_unref(refusal->pids);
    g_free(refusal);
}

void stats_init(struct stats *stats, uint32_t rate_hz, double overhead_target)
{
    *stats = (struct stats){
        .rate_hz = rate_hz,
        .overhead_target = overhead_target,
        .longest_stride = 1,
        .digest = digest_new(),
        .rubies = json_array(),
        .lost_features = g_ptr_array_new_with_free_func(g_free),
        .refusals = g_ptr_array_new_with_free_func(free_refusal),
        .unprobed = g_ptr_array_new_with_free_func(free_refusal),
        .growths = g_array_new(FALSE, FALSE, sizeof(struct growth)),
        .deaths = json_array(),
        .lowest_duty = 1,
        .lowest_buffer_duty = 1,
    };
}

void stats_clear(struct stats *stats)
{
    g_clear_pointer(&stats->deaths, json_decref);
    g_clear_pointer(&stats->digest, digest_free);
    g_clear_pointer(&stats->rubies, json_decref);
    g_clear_pointer(&stats->lost_features, g_ptr_array_unref);
    g_clear_pointer(&stats->refusals, g_ptr_array_unref);
    g_clear_pointer(&stats->unprobed, g_ptr_array_unref);
    g_clear_pointer(&stats->growths, g_array_unref);
}

void stats_note_ruby(struct stats *stats, const char *release, const char *path, const char *layout_source)
{
    g_autofree char *text = text_from_bytes(path, strlen(path));
    stats->processes++;
    for (size_t index = 0; index < json_array_size(stats->rubies); index++) {
        json_t *ruby = json_array_get(stats->rubies, index);
        if (strcmp(json_text_at(ruby, "version"), release) == 0 && strcmp(json_text_at(ruby, "path"), text) == 0) {
            json_object_set_new(ruby, "processes", json_integer(json_number_at(ruby, "processes") + 1));
            return;
        }
    }
    json_array_append_new(stats->rubies, json_pack("{ss ss ss si}", "version", release, "path", text, "layout",
                                                   layout_source, "processes", 1));
}

void stats_note_lost_feature(struct stats *stats, const char *release, const char *feature, const char *reason)
{
    g_autofree char *text = g_strdup_printf("Ruby %s is profiled without %s: %s", release, feature, reason);
    if (stats->lost_features->len < MAX_REFUSALS &&
        !g_ptr_array_find_with_equal_func(stats->lost_features, text, g_str_equal, NULL))
        g_ptr_array_add(stats->lost_features, g_steal_pointer(&text));
}

/* Beyond the limit, further processes are counted under the last reason. */
void refusals_add(GPtrArray *refusals, uint32_t pid, const char *reason)
{
    g_autofree char *text = text_from_bytes(reason, strlen(reason));
    struct refusal *refusal = NULL;
    for (guint index = 0; index < refusals->len && !refusal; index++) {
        struct refusal *known = refusals->pdata[index];
        if (strcmp(known->reason, text) == 0 || index + 1 == MAX_REFUSALS ||
            g_hash_table_contains(known->pids, GUINT_TO_POINTER(pid)))
            refusal = known;
    }
    if (!refusal) {
        refusal = g_new(struct refusal, 1);
        *refusal = (struct refusal){g_steal_pointer(&text), g_hash_table_new(NULL, NULL), pid, 0};
        g_ptr_array_add(refusals, refusal);
    }
    if (g_hash_table_size(refusal->pids) == MAX_REFUSED_PIDS)
        g_hash_table_remove_all(refusal->pids);
    refusal->processes += g_hash_table_add(refusal->pids, GUINT_TO_POINTER(pid)) ? 1 : 0;
}

void stats_note_death(struct stats *stats, enum death_cause cause, json_t *report)
{
    stats->counts.deaths[cause]++;
    if (json_array_size(stats->deaths) < MAX_DEATHS)
        json_array_append(stats->deaths, report);
    json_decref(report);
}

void stats_note_growth(struct stats *stats, const struct growth *growth)
{
    const struct growth *all = (const void *)stats->growths->data;
    for (guint index = 0; index < stats->growths->len; index++)
        if (same_image(&all[index].image, &growth->image))
            g_array_remove_index(stats->growths, index);
    guint place = 0;
    while (place < stats->growths->len && all[place].tracked_bytes >= growth->tracked_bytes)
        place++;
    g_array_insert_vals(stats->growths, place, growth, 1);
    g_array_set_size(stats->growths, MIN(stats->growths->len, MAX_GROWTHS));
}

uint64_t refusals_total(const GPtrArray *refusals)
{
    uint64_t processes = 0;
    for (guint index = 0; index < refusals->len; index++)
        processes += ((const struct refusal *)refusals->pdata[index])->processes;
    return processes;
}

uint64_t stats_refused(const struct stats *stats)
{
    return stats->forgotten_refusals + refusals_total(stats->refusals) + refusals_total(stats->unprobed);
}

uint64_t stats_lost_samples(const struct stats *stats)
{
    const uint64_t *losses = stats->counts.losses;
    return losses[LOSS_BUFFER_FULL] + losses[LOSS_UNRECOGNISED] + losses[LOSS_UNREADABLE];
}

double stats_effective_rate(const struct stats *stats, const struct counts *before)
{
    uint64_t ticks = stats->counts.ticks - before->ticks;
    return ticks ? stats->rate_hz * (double)(stats->counts.samples - before->samples) / (double)ticks : stats->rate_hz;
}

/* Σw² / Σw. Weights differ widely, and an estimate's variance is its value times this, not times their mean. */
static uint64_t fiber_weight_ns(uint64_t sum_ns, uint64_t square_ms)
{
    return (uint64_t)((double)square_ms * (double)MILLISECOND_NS * (double)MILLISECOND_NS / (double)sum_ns);
}

static void add_comments(const struct stats *stats, const struct counts *before, struct profile *profile)
{
    const struct counts *counts = &stats->counts;
    profile_add_comment(profile, "rate_hz=%u", stats->rate_hz);
    profile_add_comment(profile, "effective_rate_hz=%.5g", stats_effective_rate(stats, before));
    for (size_t loss = 0; loss < LOSS_CAUSES; loss++)
        profile_add_comment(profile, "lost.%s=%" PRIu64, CAUSES[loss].key, counts->losses[loss] - before->losses[loss]);
    if (profile_find_type(profile, TYPE_WALL_TIME) >= 0)
        profile_add_comment(profile, "waits=%s",
                            counts->drawn_waits > before->drawn_waits || counts->polls > before->polls ? "sampled"
                                                                                                       : "exact");
    if (profile_find_type(profile, TYPE_ALLOCATIONS) >= 0)
        profile_add_comment(profile, "skipped_allocations=%" PRIu64,
                            counts->skipped_allocations - before->skipped_allocations);
    if (counts->live_samples > before->live_samples)
        profile_add_comment(profile, COMMENT_HEAP_WEIGHT "=%.6g",
                            (double)(counts->live_objects - before->live_objects) /
                                (double)(counts->live_samples - before->live_samples));
    if (counts->fiber_ns != before->fiber_ns)
        profile_add_comment(
            profile, COMMENT_FIBER_WEIGHT "=%" PRIu64,
            fiber_weight_ns(counts->fiber_ns - before->fiber_ns, counts->fiber_square_ms - before->fiber_square_ms));
    profile_add_comment(profile, "cost.bpf_ns=%" PRIu64, counts->bpf_ns - before->bpf_ns);
    profile_add_comment(profile, "cost.profiler_cpu_ns=%" PRIu64, counts->own_cpu_ns - before->own_cpu_ns);
    profile_add_comment(profile, "cost.profiler_peak_rss_bytes=%" PRIu64, stats->peak_rss_bytes);

    g_autoptr(Digest) period = digest_new();
    digest_add_labels(period, profile);
    g_autoptr(GArray) waits = digest_gvl_waits(period);
    for (guint index = 0; index < waits->len; index++) {
        const struct pid_total *total = &g_array_index(waits, struct pid_total, index);
        profile_add_comment(profile, COMMENT_GVL_WAIT "%" PRId64 "=%" PRId64, total->pid, total->value);
    }
}

void stats_close_period(struct stats *stats, struct profile *profile, bool keep_details)
{
    add_comments(stats, &stats->before_period, profile);
    stats->before_period = stats->counts;
    if (keep_details) {
        digest_add_labels(stats->digest, profile);
        digest_add_stacks(stats->digest, profile, 0);
    } else {
        stats->forgotten_refusals = stats_refused(stats);
        json_array_clear(stats->rubies);
        g_ptr_array_set_size(stats->refusals, 0);
        g_ptr_array_set_size(stats->unprobed, 0);
        g_array_set_size(stats->growths, 0);
    }
}
