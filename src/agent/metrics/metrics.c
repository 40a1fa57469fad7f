#include "agent/metrics/metrics.h"

#include "proc/procfs.h"
#include "util/clock.h"
#include "util/version.h"

#include <stddef.h>
#include <unistd.h>

#define PREFIX "rbprof_"

static const struct {
    const char *name;
    const char *help;
    size_t offset;
} DELIVERY_METRICS[] = {
    {PREFIX "sent_profiles_total", "Profiles that the destination took.", offsetof(struct delivery_counts, sent)},
    {PREFIX "sent_bytes_total", "Bytes that the destination took.", offsetof(struct delivery_counts, sent_bytes)},
    {PREFIX "failed_attempts_total", "Attempts to deliver that failed.",
     offsetof(struct delivery_counts, failed_attempts)},
    {PREFIX "refused_profiles_total", "Profiles that the destination refused for good.",
     offsetof(struct delivery_counts, refused)},
    {PREFIX "dropped_profiles_total", "Profiles lost to a full spool, a full disk or a damaged file.",
     offsetof(struct delivery_counts, dropped)},
    {PREFIX "waiting_profiles", "Profiles in the spool that the destination has yet to take.",
     offsetof(struct delivery_counts, waiting)},
};

void metrics_add_recorded(struct metrics *metrics, const struct stats *stats)
{
    const struct counts *recorded = &stats->counts;
    metrics->refusals += stats_refused(stats);
    metrics->samples += recorded->samples;
    metrics->bpf_ns += recorded->bpf_ns;
    for (size_t loss = 0; loss < LOSS_CAUSES; loss++)
        metrics->losses[loss] += recorded->losses[loss];
    for (size_t cause = 0; cause < DEATH_CAUSES; cause++)
        metrics->deaths[cause] += recorded->deaths[cause];
}

static void describe(GString *text, const char *name, const char *help)
{
    g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void add_labelled(GString *text, const char *name, const char *label, const char *label_value, double value)
{
    g_string_append_printf(text, "%s{%s=\"%s\"} %.15g\n", name, label, label_value, value);
}

static void add(GString *text, const char *name, const char *help, double value)
{
    describe(text, name, help);
    g_string_append_printf(text, "%s %.15g\n", name, value);
}

static void add_deliveries(GString *text, struct spool *spool)
{
    g_autoptr(GArray) deliveries = spool_counts(spool);
    static const char LAST_SUCCESS[] = PREFIX "last_success_timestamp_seconds";
    const struct delivery_counts *all = (const void *)deliveries->data;
    for (size_t metric = 0; metric < G_N_ELEMENTS(DELIVERY_METRICS); metric++) {
        describe(text, DELIVERY_METRICS[metric].name, DELIVERY_METRICS[metric].help);
        for (guint index = 0; index < deliveries->len; index++)
            add_labelled(text, DELIVERY_METRICS[metric].name, "destination", all[index].destination,
                         (double)G_STRUCT_MEMBER(uint64_t, &all[index], DELIVERY_METRICS[metric].offset));
    }
    describe(text, LAST_SUCCESS, "When the destination last took a profile; 0 if it never has.");
    for (guint index = 0; index < deliveries->len; index++)
        add_labelled(text, LAST_SUCCESS, "destination", all[index].destination,
                     seconds_in((uint64_t)all[index].last_success_ns));
}

static uint32_t open_descriptors(void)
{
    uint32_t count = 0;
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    while (folder && g_dir_read_name(folder))
        count++;
    return count;
}

char *metrics_text(const struct metrics *metrics)
{
    GString *text = g_string_new(NULL);
    describe(text, PREFIX "build_info", "The agent's version.");
    add_labelled(text, PREFIX "build_info", "version", RBPROF_VERSION, 1);
    add(text, PREFIX "processes", "Ruby processes that are being profiled.", metrics->processes);
    add(text, PREFIX "refused_processes_total", "Ruby processes that could not be profiled.",
        (double)metrics->refusals);
    add(text, PREFIX "samples_total", "CPU samples taken.", (double)metrics->samples);
    describe(text, PREFIX "lost_total", "What was lost in sampling, by cause.");
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++)
        add_labelled(text, PREFIX "lost_total", "cause", loss_cause(loss)->key, (double)metrics->losses[loss]);
    describe(text, PREFIX "deaths_total", "Ruby processes that crashed or were killed, by cause.");
    for (enum death_cause cause = 0; cause < DEATH_CAUSES; cause++)
        add_labelled(text, PREFIX "deaths_total", "cause", death_cause_name(cause), (double)metrics->deaths[cause]);
    add(text, PREFIX "periods_total", "Periods that have ended.", (double)metrics->periods);
    add(text, PREFIX "early_periods_total", "Periods cut short by the memory limit.", (double)metrics->early_periods);
    add(text, PREFIX "profiles_total", "Profiles made, one for each process and period.", (double)metrics->profiles);
    add(text, PREFIX "memory_capped", "1 while the memory limit keeps processes out.", metrics->memory_capped);
    add(text, PREFIX "overhead_target_ratio", "Each process's share of a core, under the host's cap.",
        metrics->overhead_target);
    add(text, PREFIX "bpf_seconds_total", "Time that the BPF programs took.", seconds_in(metrics->bpf_ns));
    add(text, PREFIX "reloads_total", "Configurations taken on SIGHUP.", (double)metrics->reloads);
    add(text, PREFIX "failed_reloads_total", "Configurations refused on SIGHUP.", (double)metrics->failed_reloads);
    add(text, PREFIX "spool_bytes", "The size of the spool.", metrics->spool ? (double)spool_bytes(metrics->spool) : 0);
    if (metrics->spool)
        add_deliveries(text, metrics->spool);
    add(text, "process_cpu_seconds_total", "The agent's own CPU time.", seconds_in(clock_ns(CLOCK_PROCESS_CPUTIME_ID)));
    add(text, "process_resident_memory_bytes", "The agent's resident memory.", (double)procfs_rss(getpid()));
    add(text, "process_open_fds", "The agent's open descriptors.", open_descriptors());
    add(text, "process_start_time_seconds", "When the agent started.", seconds_in((uint64_t)metrics->start_ns));
    return g_string_free(text, FALSE);
}
