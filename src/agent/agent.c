#include "agent/agent.h"

#include "agent/deaths.h"
#include "agent/memory_cap.h"
#include "agent/metrics/metrics_server.h"
#include "agent/sampler.h"
#include "export/delivery/exporter.h"
#include "export/files/writer.h"
#include "loader/features.h"
#include "proc/procfs.h"
#include "util/os/log.h"
#include "util/os/signals.h"
#include "util/text.h"
#include "util/version.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>

#define FLUSH_NS (4 * SECOND_NS) /* for the last uploads, of the 5 s that stopping may take */
#define MOST_JITTER_NS (15 * SECOND_NS)
#define UPKEEP_INTERVAL_NS SECOND_NS

enum {
    JITTERS_IN_PERIOD = 4,       /* an upload is delayed by up to period / 4 */
    MAPPED_FROM_BYTES = 2 << 20, /* M_MMAP_THRESHOLD: above a compressor's state, which each profile reuses */
};

struct agent {
    struct agent_settings *settings;
    struct notices notices;
    struct deaths *deaths;
    struct heap_watch *heaps;
    struct sampler *sampler;
    struct writer *writer;
    struct spool *spool; /* these two are NULL in a dry run */
    struct exporter *exporter;
    struct metrics_server *metrics_server;
    struct memory_cap memory_cap;
    struct metrics metrics; /* without the totals of the present sampler */
    int signals;
    uint64_t period_start_ns;
    uint64_t upkeep_ns;
};

static void publish(struct agent *agent)
{
    struct metrics metrics = agent->metrics;
    metrics_add_recorded(&metrics, recorder_stats(agent->sampler->recorder));
    metrics.processes = registry_count(agent->sampler->registry);
    metrics.memory_capped = agent->memory_cap.capacity != UINT32_MAX;
    metrics.overhead_target = recorder_overhead_target(agent->sampler->recorder);
    metrics_server_publish(agent->metrics_server, &metrics, true);
}

static void print_payload(const struct payload *payload)
{
    g_autoptr(GString) line = g_string_new(NULL);
    json_append(line,
                json_pack("{s:i, s:I, s:f, s:I, s:O, s:O}", "version", 1, "sequence", (json_int_t)payload->sequence,
                          "seconds", seconds_in((uint64_t)(payload->end_ns - payload->start_ns)), "bytes",
                          (json_int_t)g_bytes_get_size(payload->pprof), "tags", payload->tags, "libraries",
                          payload->libraries));
    puts(line->str);
    fflush(stdout);
}

/* On the writer's thread. */
static bool export_period(void *context, void *period, GError **error G_GNUC_UNUSED)
{
    const struct agent *agent = context;
    GPtrArray *batch = period_pack(period);
    period_free(period);
    if (agent->spool)
        spool_add(agent->spool, batch);
    for (guint index = 0; !agent->spool && index < batch->len; index++)
        print_payload(batch->pdata[index]);
    g_ptr_array_unref(batch);
    malloc_trim(0);
    return true;
}

/* A sampler's last period also adds its counts to the agent's totals. */
static void close_period(struct agent *agent, bool last)
{
    struct period *period = sampler_close_period(agent->sampler, agent->settings, last);
    agent->metrics.periods++;
    agent->metrics.profiles += period->payloads;
    writer_add(agent->writer, period);
    if (last) {
        deaths_take(agent->deaths, recorder_stats(agent->sampler->recorder), agent->heaps);
        metrics_add_recorded(&agent->metrics, recorder_stats(agent->sampler->recorder));
    }
}

static void announce(const struct agent *agent, const char *what)
{
    const struct agent_settings *settings = agent->settings;
    for (guint index = 0; index < settings->warnings->len; index++)
        log_warning("%s", (const char *)settings->warnings->pdata[index]);
    for (guint index = 0; index < settings->destinations->len; index++) {
        const struct destination *destination = settings->destinations->pdata[index];
        g_autofree char *address = destination_describe(destination);
        log_info("profiles %s to %s (%s)", settings->dry_run ? "would go" : "go", address, destination->name);
    }
    if (settings->metrics)
        log_info("/metrics and /healthz are on port %u", metrics_server_port(agent->metrics_server));
    uint32_t processes = registry_count(agent->sampler->registry);
    log_info("%s: profiling %u Ruby process%s, in periods of %gs", what, processes, plural(processes, "es"),
             seconds_in(settings->period_ns));
}

static bool configure_outputs(struct agent *agent, const struct agent_settings *settings, GError **error)
{
    uint64_t jitter_ns = MIN(settings->period_ns / JITTERS_IN_PERIOD, MOST_JITTER_NS);
    if (!metrics_server_listen(agent->metrics_server, settings->metrics, error) ||
        (agent->exporter && !exporter_configure(agent->exporter, settings->destinations, jitter_ns, error)))
        return false;
    if (agent->spool)
        spool_resize(agent->spool, settings->spool_bytes);
    return true;
}

/* If it fails nothing has changed. A new sampler starts before the old one stops, so there is no gap. */
static bool load_new_settings(struct agent *agent, GError **error)
{
    g_autoptr(AgentSettings) settings = settings_load(agent->settings->syntax, agent->settings->argv, error);
    if (!settings)
        return false;
    if (strcmp(settings->state_folder, agent->settings->state_folder) != 0 ||
        settings->dry_run != agent->settings->dry_run)
        return fail(error, "state_dir and dry_run change only with a restart");
    bool resampling = strcmp(settings->sampling, agent->settings->sampling) != 0;
    struct sampler *sampler = resampling ? sampler_new(settings, &agent->notices, agent->sampler, error) : NULL;
    if ((resampling && !sampler) || !configure_outputs(agent, settings, error)) {
        metrics_server_listen(agent->metrics_server, agent->settings->metrics, NULL);
        sampler_free(sampler);
        return false;
    }
    /* The rules in force when a period ends apply to all of it, so the old sampler's last one gets the new rules. */
    registry_set_rules(agent->sampler->registry, settings);
    if (sampler) {
        close_period(agent, true);
        sampler_free(agent->sampler);
        agent->sampler = sampler;
        agent->period_start_ns = recorder_start_ns(sampler->recorder);
    }
    recorder_reconsider(agent->sampler->recorder);
    settings_free(agent->settings);
    agent->settings = g_steal_pointer(&settings);
    return true;
}

static void reload(struct agent *agent)
{
    g_autoptr(GError) error = NULL;
    if (load_new_settings(agent, &error)) {
        agent->metrics.reloads++;
        announce(agent, "reloaded");
    } else {
        agent->metrics.failed_reloads++;
        log_error("the old config stays, since the new one is refused: %s", error->message);
    }
}

static void keep_within_memory(struct agent *agent, uint64_t now_ns)
{
    struct process_registry *registry = agent->sampler->registry;
    uint64_t limit = agent->settings->memory_bytes;
    uint64_t reading_bytes = heap_watch_bytes(agent->heaps), rss = procfs_rss(getpid());
    rss -= MIN(MAX(reading_bytes, heap_watch_bytes(agent->heaps)), rss); /* a read has a limit of its own */
    bool cut = memory_cap_update(&agent->memory_cap, rss, limit, registry_count(registry), now_ns);
    registry_set_capacity(registry, agent->memory_cap.capacity);
    if (!cut)
        return;
    notices_warn(&agent->notices, "memory is near the limit of %u MB, so %s; raise memory_limit",
                 (uint32_t)(limit >> 20),
                 agent->memory_cap.capacity == UINT32_MAX ? "periods are cut short" : "some processes are left out");
    agent->metrics.early_periods++;
    close_period(agent, false);
}

/* Gives the time at which the current period ends. Periods end at start + n * period, even after a late one. */
static uint64_t cut_if_due(struct agent *agent, uint64_t now_ns)
{
    uint64_t period_ns = agent->settings->period_ns;
    if (now_ns - agent->period_start_ns >= period_ns) {
        close_period(agent, false);
        agent->period_start_ns += (now_ns - agent->period_start_ns) / period_ns * period_ns;
    }
    return agent->period_start_ns + period_ns;
}

static void serve(struct agent *agent)
{
    uint64_t start_ns = agent->period_start_ns;
    for (int number = 0; !number || number == SIGHUP;) {
        if (number == SIGHUP)
            reload(agent);
        struct sampler *sampler = agent->sampler;
        uint64_t duration_ns = agent->settings->options.duration_ns;
        uint64_t end_ns = duration_ns ? start_ns + duration_ns : NEVER_NS;
        uint64_t now_ns = monotonic_ns();
        if (now_ns >= end_ns)
            return;
        uint64_t cut_ns = cut_if_due(agent, now_ns);
        if (now_ns >= agent->upkeep_ns) {
            keep_within_memory(agent, now_ns);
            heap_watch_update(agent->heaps, agent->settings, sampler->registry);
            agent->upkeep_ns = now_ns + UPKEEP_INTERVAL_NS;
        }
        uint64_t next_ns = recorder_step(sampler->recorder);
        if (scope_kind(sampler->scope) == SCOPE_PIDS && recorder_targets_ended(sampler->recorder))
            return;
        sampler_log_refusals(sampler);
        publish(agent);
        deaths_take(agent->deaths, recorder_stats(sampler->recorder), agent->heaps);
        number = signals_wait_for_number(agent->signals, recorder_descriptor(sampler->recorder),
                                         MIN(next_ns, MIN(cut_ns, end_ns)));
    }
}

static bool start(struct agent *agent, GError **error)
{
    const struct agent_settings *settings = agent->settings;
    /* One arena, and large blocks mapped apart, so that what a period frees goes back to the kernel. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MAPPED_FROM_BYTES);
    signal(SIGHUP, SIG_DFL); /* nohup would hide the reloads */
    agent->signals = signals_open(error);
    if (agent->signals < 0 || !features_check_basics(error))
        return false;

    if (!settings->dry_run) {
        agent->metrics.spool = agent->spool = spool_open(settings->state_folder, settings->spool_bytes, error);
        if (!agent->spool)
            return false;
        agent->exporter = exporter_new(agent->spool);
    }
    metrics_server_publish(agent->metrics_server, &agent->metrics, false);
    if (!configure_outputs(agent, settings, error))
        return false;
    agent->sampler = sampler_new(settings, &agent->notices, NULL, error);
    if (!agent->sampler)
        return false;
    agent->period_start_ns = recorder_start_ns(agent->sampler->recorder);
    publish(agent);
    announce(agent, "rbprof-bpf " RBPROF_VERSION " started");
    return true;
}

static gpointer detach(gpointer sampler)
{
    sampler_free(sampler);
    return NULL;
}

/* Taking the probes out can be slow, so it goes on while the last period is sent. */
static void stop(struct agent *agent)
{
    uint64_t deadline_ns = agent->sampler ? monotonic_ns() + FLUSH_NS : 0;
    if (agent->sampler)
        close_period(agent, true);
    GThread *detaching = g_thread_try_new("detach", detach, agent->sampler, NULL);
    writer_free(agent->writer);
    metrics_server_free(agent->metrics_server);
    exporter_close(agent->exporter, deadline_ns);
    g_clear_pointer(&agent->spool, spool_close);
    if (detaching)
        g_thread_join(detaching);
    else
        sampler_free(agent->sampler);
    deaths_free(agent->deaths);
    heap_watch_free(agent->heaps);
    notices_clear(&agent->notices);
    settings_free(agent->settings);
    if (agent->signals >= 0)
        close(agent->signals);
}

bool agent_run(struct agent_settings *settings, GError **error)
{
    struct agent agent = {.settings = settings, .memory_cap = {.capacity = UINT32_MAX}, .signals = -1};
    agent.writer = writer_new(export_period, &agent);
    agent.deaths = deaths_new(settings->dry_run ? NULL : settings->state_folder);
    agent.heaps = heap_watch_new(settings->dry_run ? NULL : settings->state_folder);
    agent.metrics.start_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    agent.metrics_server = metrics_server_new();
    bool started = start(&agent, error);
    if (started) {
        serve(&agent);
        log_info("stopping");
    }
    stop(&agent);
    return started;
}
