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

#define FLUSH_NS (4 * SECOND_NS) /* of the 5 s in which it must have gone */
#define MOST_JITTER_NS (15 * SECOND_NS)
#define UPKEEP_INTERVAL_NS SECOND_NS
#define STALLED_NS (30 * SECOND_NS)

enum {
    JITTERS_IN_PERIOD = 4,
    MAPPED_FROM_BYTES = 2 << 20, /* above a compressor's state, which each profile takes and frees */
};

struct agent {
    struct settings_source source;
    struct agent_settings *settings;
    struct notices *notices;
    struct deaths *deaths;
    struct sampler *sampler;
    struct writer *writer;
    struct exporter *exporter;             /* NULL in a dry run */
    struct metrics_server *metrics_server; /* NULL unless it was asked for */
    struct memory_cap memory_cap;
    struct agent_counts counts; /* without those of the present sampler */
    int signals;
    uint64_t period_start_ns;
    uint64_t upkeep_ns;

    GMutex lock; /* for the monitor's thread to read these */
    struct metrics shown;
    uint64_t shown_ns;
};

static char *metrics_now(void *context)
{
    struct agent *agent = context;
    g_autoptr(GArray) deliveries = agent->exporter ? spool_counts(exporter_spool(agent->exporter)) : NULL;
    g_mutex_lock(&agent->lock);
    struct metrics metrics = agent->shown;
    g_mutex_unlock(&agent->lock);
    metrics.deliveries = deliveries;
    metrics.spool_bytes = agent->exporter ? spool_bytes(exporter_spool(agent->exporter)) : 0;
    return metrics_text(&metrics);
}

/* A destination that is down is no reason to restart the agent, so only the sampling counts. */
static bool is_healthy(void *context)
{
    struct agent *agent = context;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&agent->lock);
    return agent->shown_ns && monotonic_ns() - agent->shown_ns < STALLED_NS;
}

static void publish(struct agent *agent)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&agent->lock);
    agent->shown.counts = agent->counts;
    agent_counts_add(&agent->shown.counts, &recorder_stats(agent->sampler->recorder)->counts);
    agent->shown.processes = registry_count(agent->sampler->registry);
    agent->shown.memory_capped = agent->memory_cap.capacity != UINT32_MAX;
    agent->shown.overhead_target = recorder_overhead_target(agent->sampler->recorder);
    agent->shown_ns = monotonic_ns();
}

static void print_payload(gpointer data, gpointer unused)
{
    (void)unused;
    const struct payload *payload = data;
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
static bool ship(void *context, void *period, GError **error)
{
    (void)error;
    const struct agent *agent = context;
    GPtrArray *batch = period_pack(period);
    period_free(period);
    if (agent->exporter)
        spool_add(exporter_spool(agent->exporter), batch);
    else
        g_ptr_array_foreach(batch, print_payload, NULL);
    g_ptr_array_unref(batch);
    malloc_trim(0);
    return true;
}

static void hand_over(struct agent *agent, struct period *period)
{
    agent->counts.periods++;
    agent->counts.profiles += period->participants->len;
    writer_add(agent->writer, period);
}

static struct exporter_options shipping_of(const struct agent_settings *settings)
{
    return (struct exporter_options){settings->state_folder, settings->spool_bytes,
                                     MIN(settings->period_ns / JITTERS_IN_PERIOD, MOST_JITTER_NS),
                                     settings->destinations};
}

static struct metrics_server *metrics_server_for(struct agent *agent, const struct agent_settings *settings,
                                                 GError **error)
{
    return metrics_server_new(settings->metrics, (struct metrics_server_source){agent, metrics_now, is_healthy}, error);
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
    if (agent->metrics_server)
        log_info("/metrics and /healthz are on port %u", metrics_server_port(agent->metrics_server));
    uint32_t processes = registry_count(agent->sampler->registry);
    log_info("%s: profiling %u Ruby process%s, in periods of %gs", what, processes, plural(processes, "es"),
             seconds_in(settings->period_ns));
}

/* The old port is given up first, since the new address may overlap it. */
static bool move_metrics_server(struct agent *agent, const struct agent_settings *from, const struct agent_settings *to,
                                GError **error)
{
    if (g_strcmp0(from->metrics, to->metrics) == 0)
        return true;
    metrics_server_free(agent->metrics_server);
    agent->metrics_server = to->metrics ? metrics_server_for(agent, to, error) : NULL;
    if (agent->metrics_server || !to->metrics)
        return true;
    agent->metrics_server = from->metrics ? metrics_server_for(agent, from, NULL) : NULL;
    return false;
}

static bool move_outlets(struct agent *agent, const struct agent_settings *settings, GError **error)
{
    struct exporter_options shipping = shipping_of(settings);
    if (!move_metrics_server(agent, agent->settings, settings, error))
        return false;
    if (!agent->exporter || exporter_reconfigure(agent->exporter, &shipping, error))
        return true;
    move_metrics_server(agent, settings, agent->settings, NULL);
    return false;
}

static void retire_sampler(struct agent *agent)
{
    hand_over(agent, sampler_finish(agent->sampler));
    deaths_take(agent->deaths, recorder_stats(agent->sampler->recorder));
    agent_counts_add(&agent->counts, &recorder_stats(agent->sampler->recorder)->counts);
}

/* If it fails nothing has changed. A new sampler starts before the old one stops, so there is no gap. */
static bool take_settings(struct agent *agent, GError **error)
{
    g_autoptr(AgentSettings) settings = agent->source.load(agent->source.context, error);
    if (!settings)
        return false;
    if (strcmp(settings->state_folder, agent->settings->state_folder) != 0 ||
        settings->dry_run != agent->settings->dry_run)
        return fail(error, "state_dir and dry_run change only with a restart");
    bool resampling = strcmp(settings->sampling, agent->settings->sampling) != 0;
    struct sampler *sampler = resampling ? sampler_new(settings, agent->notices, agent->sampler, error) : NULL;
    if ((resampling && !sampler) || !move_outlets(agent, settings, error)) {
        sampler_free(sampler);
        return false;
    }
    if (sampler) {
        /* As at any cut, the rules of the moment judge the whole period. */
        registry_set_rules(agent->sampler->registry, settings);
        retire_sampler(agent);
        sampler_free(agent->sampler);
        agent->sampler = sampler;
        agent->period_start_ns = recorder_start_ns(sampler->recorder);
    }
    registry_configure(agent->sampler->registry, settings);
    recorder_reconsider(agent->sampler->recorder);
    settings_free(agent->settings);
    agent->settings = g_steal_pointer(&settings);
    return true;
}

static void reload(struct agent *agent)
{
    g_autoptr(GError) error = NULL;
    if (take_settings(agent, &error)) {
        agent->counts.reloads++;
        announce(agent, "reloaded");
    } else {
        agent->counts.failed_reloads++;
        log_error("the old config stays, since the new one is refused: %s", error->message);
    }
}

static void keep_within_memory(struct agent *agent, uint64_t now_ns)
{
    struct process_registry *registry = agent->sampler->registry;
    uint64_t limit = agent->settings->memory_bytes;
    bool cut = memory_cap_update(&agent->memory_cap, procfs_rss(getpid()), limit, registry_count(registry), now_ns);
    registry_set_capacity(registry, agent->memory_cap.capacity);
    if (!cut)
        return;
    notices_warn(agent->notices, "memory is near the limit of %u MB, so %s; raise memory_limit",
                 (uint32_t)(limit >> 20),
                 agent->memory_cap.capacity == UINT32_MAX ? "periods are cut short" : "some processes are left out");
    agent->counts.early_periods++;
    hand_over(agent, sampler_cut(agent->sampler));
}

/* Gives when it is next due. A late cut does not shift the later ones. */
static uint64_t cut_if_due(struct agent *agent, uint64_t now_ns)
{
    uint64_t period_ns = agent->settings->period_ns;
    if (now_ns - agent->period_start_ns >= period_ns) {
        hand_over(agent, sampler_cut(agent->sampler));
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
            registry_refresh_new(sampler->registry);
            agent->upkeep_ns = now_ns + UPKEEP_INTERVAL_NS;
        }
        uint64_t next_ns = recorder_step(sampler->recorder);
        if (scope_kind(sampler->scope) == SCOPE_PIDS && recorder_targets_ended(sampler->recorder))
            return;
        agent->counts.refusals += sampler_tell_refusals(sampler);
        publish(agent);
        deaths_take(agent->deaths, recorder_stats(sampler->recorder));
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

    struct exporter_options shipping = shipping_of(settings);
    agent->exporter = settings->dry_run ? NULL : exporter_new(&shipping, error);
    if (!settings->dry_run && !agent->exporter)
        return false;
    agent->metrics_server = settings->metrics ? metrics_server_for(agent, settings, error) : NULL;
    if (settings->metrics && !agent->metrics_server)
        return false;
    agent->sampler = sampler_new(settings, agent->notices, NULL, error);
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
        retire_sampler(agent);
    GThread *detaching = g_thread_try_new("detach", detach, agent->sampler, NULL);
    writer_free(agent->writer);
    metrics_server_free(agent->metrics_server);
    exporter_close(agent->exporter, deadline_ns);
    if (detaching)
        g_thread_join(detaching);
    else
        sampler_free(agent->sampler);
    deaths_free(agent->deaths);
    notices_free(agent->notices);
    settings_free(agent->settings);
    g_mutex_clear(&agent->lock);
    if (agent->signals >= 0)
        close(agent->signals);
}

bool agent_run(struct agent_settings *settings, struct settings_source source, GError **error)
{
    struct agent agent = {.source = source, .settings = settings, .notices = notices_new(), .signals = -1};
    agent.writer = writer_new(ship, &agent);
    agent.deaths = deaths_new(settings->dry_run ? NULL : settings->state_folder);
    agent.shown.start_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    g_mutex_init(&agent.lock);
    memory_cap_init(&agent.memory_cap);
    bool started = start(&agent, error);
    if (started) {
        serve(&agent);
        log_info("stopping");
    }
    stop(&agent);
    return started;
}
