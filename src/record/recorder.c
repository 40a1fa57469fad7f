#include "record/recorder.h"

#include "proc/procfs.h"
#include "profile/comments.h"
#include "util/text.h"

#include <string.h>

/* For waits for parsers. The ring has room for at least 250 ms of samples. Under --native it is larger, and a sample
 * that is unwound before its libraries' parsers have answered keeps its gap. */
#define WAIT_BURST_NS (100 * MILLISECOND_NS)
#define NATIVE_WAIT_BURST_NS SECOND_NS

/* A waking with cold caches costs as much as dozens of samples. */
#define SETTLED_DRAIN_INTERVAL_NS (2 * SECOND_NS)

enum {
    RECORD_COST_SMOOTHING = 4,
    FEWEST_RECORDS_TIMED = 8,
};

struct recorder {
    struct recording_options options;
    struct stats stats;
    struct profiler_context context;
    struct profiler_set *profilers;
    struct host_governor host;
    struct ruby_catalog *catalog;
    struct tracker *tracker;
    uint64_t start_ns; /* 0 until the recording has begun */
    uint64_t start_cpu_ns;
    int64_t period_epoch_ns;
    uint64_t records; /* in the present drain */
    uint64_t record_cost_ns;
    uint64_t changed_ns; /* when a process last began, or else the recording */
};

/* Finding a process takes it in, after which its fork or exec would be passed over. So those do not come here. */
static void dispatch(struct recorder *recorder, const struct record_header *record, size_t size)
{
    struct tracked_process *process = tracker_find(recorder->tracker, &record->image);
    recorder->records += record->kind <= RECORD_GC;
    if (record->kind >= RECORD_FRAME && record->kind <= RECORD_TITLE)
        names_learn(recorder->context.names, process ? process->ruby : NULL, (const struct description *)record, size);
    else
        profiler_set_take_record(recorder->profilers, process, record);
}

static void handle_record(void *context, const struct record_header *record, size_t size)
{
    struct recorder *recorder = context;
    bool is_lifecycle = record->kind >= RECORD_UNEXAMINED && record->kind <= RECORD_EXIT;
    if (record->kind == RECORD_IDENTITY)
        tracker_handle_identity(recorder->tracker, (const struct identity_record *)record);
    else if (!is_lifecycle || record->kind == RECORD_EXIT)
        dispatch(recorder, record, size);
    if (record->kind == RECORD_FORK || record->kind == RECORD_EXEC)
        recorder->changed_ns = ((const struct process_record *)record)->time_ns;
    if (is_lifecycle)
        tracker_handle(recorder->tracker, (const struct process_record *)record);
}

static uint64_t own_cpu_ns(const struct recorder *recorder)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + sandbox_cpu_ns(ruby_catalog_sandbox(recorder->catalog));
}

static int64_t epoch_offset_ns(void)
{
    return (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns());
}

static void count_losses(struct recorder *recorder)
{
    const struct probe_state *state = loader_state(recorder->context.loader);
    uint64_t *losses = recorder->stats.counts.losses;
    losses[LOSS_BUFFER_FULL] = state->lost_samples;
    losses[LOSS_UNEXAMINED] = recorder->options.cpu || recorder->options.wall ? state->lost_unexamined : 0;
    losses[LOSS_DETAILS] = state->lost_details;
    losses[LOSS_PROCESS_EVENTS] = state->lost_events;
    losses[LOSS_PROCESS_TABLE] = state->lost_processes;
    losses[LOSS_THREAD_TABLE] = state->lost_threads;
    losses[LOSS_ALLOCATIONS] = state->lost_allocations;
    losses[LOSS_OBJECTS] = state->lost_objects;
    losses[LOSS_FAULTS] = state->lost_faults;
    struct builder_losses left_out = builder_losses(recorder->context.builder);
    losses[LOSS_TRACE_IDS] = left_out.trace_ids;
    losses[LOSS_LABELS] = left_out.labels;
    losses[LOSS_TIMESTAMPS] = left_out.timestamps;
    recorder->stats.counts.thinnings = state->thinnings;
}

static void drain(void *context)
{
    struct recorder *recorder = context;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* The system clock may have been set since the last time. */
    builder_set_clock(recorder->context.builder, epoch_offset_ns());
    recorder->records = 0;
    loader_drain(recorder->context.loader);
    if (recorder->records >= FEWEST_RECORDS_TIMED) {
        uint64_t cost_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns) / recorder->records;
        recorder->record_cost_ns += cost_ns / RECORD_COST_SMOOTHING - recorder->record_cost_ns / RECORD_COST_SMOOTHING;
    }
    if (names_turn_over(recorder->context.names)) {
        recorder->context.names_generation++;
        loader_state(recorder->context.loader)->key_salt++;
    }
    count_losses(recorder);
}

/* CPU samples hold all that is needed of them, so they can wait. Other profilers, and young processes, need looks at
 * the live process. */
static uint64_t drain_interval_ns(const struct recorder *recorder, uint64_t now_ns)
{
    const struct recording_options *options = &recorder->options;
    if (options->wall || options->timeline || options->allocations || options->rss || options->native)
        return DRAIN_INTERVAL_NS;
    uint64_t settled_ns = now_ns - MIN(now_ns, recorder->changed_ns);
    return CLAMP(settled_ns / 2, DRAIN_INTERVAL_NS, SETTLED_DRAIN_INTERVAL_NS);
}

uint64_t recorder_step(struct recorder *recorder)
{
    drain(recorder);
    uint64_t now_ns = monotonic_ns();
    recorder->stats.duration_ns = now_ns - recorder->start_ns;
    if (host_governor_is_due(&recorder->host, now_ns))
        host_governor_update(&recorder->host, recorder->stats.counts.bpf_ns + own_cpu_ns(recorder), now_ns);
    sandbox_end_idle(ruby_catalog_sandbox(recorder->catalog), now_ns);

    /* In this order, since a profiler's tick may drain the ring, and an examination may add a process. */
    uint64_t next_tick_ns = profiler_set_tick(recorder->profilers, now_ns);
    uint64_t next_exam_ns = tracker_examine(recorder->tracker, monotonic_ns());
    uint64_t next_round_ns = profiler_set_tick_processes(recorder->profilers, recorder->record_cost_ns, monotonic_ns());
    return MIN(MIN(next_tick_ns, next_exam_ns), MIN(next_round_ns, now_ns + drain_interval_ns(recorder, now_ns)));
}

static void flush(struct recorder *recorder, uint64_t now_ns)
{
    drain(recorder);
    profiler_set_flush(recorder->profilers, now_ns);
}

static struct profile *take_profile(struct recorder *recorder, uint64_t now_ns)
{
    struct profile *profile = profiler_set_take_profile(recorder->profilers, now_ns);
    profile_header(profile)->start_ns = recorder->period_epoch_ns;
    profile_header(profile)->duration_ns = (int64_t)(now_ns - recorder->context.period_start_ns);

    /* Periods abut to the nanosecond, unless the system clock has been set. */
    int64_t by_clock_ns = (int64_t)now_ns + epoch_offset_ns();
    recorder->period_epoch_ns += profile_header(profile)->duration_ns;
    if (ABS(by_clock_ns - recorder->period_epoch_ns) > (int64_t)MILLISECOND_NS)
        recorder->period_epoch_ns = by_clock_ns;
    recorder->context.period_start_ns = now_ns;
    return profile;
}

static struct profile *close_period(struct recorder *recorder, uint64_t now_ns)
{
    struct stats *stats = &recorder->stats;
    count_losses(recorder);
    stats->duration_ns = now_ns - recorder->start_ns;
    stats->peak_rss_bytes = procfs_own_peak_rss();
    stats->counts.own_cpu_ns = own_cpu_ns(recorder) - recorder->start_cpu_ns;

    struct profile *profile = take_profile(recorder, now_ns);
    comments_add_origin(profile);
    if (recorder->options.allocations)
        profile_add_comment(profile, COMMENT_ALLOCATIONS "=%s", recorder->options.exact ? "exact" : "sampled");
    stats_close_period(stats, profile, !recorder->options.endless);
    return profile;
}

static void forget_build(void *loader, const struct ruby_build *build)
{
    loader_forget_build(loader, build);
}

void recorder_reconsider(struct recorder *recorder)
{
    uint64_t now_ns = monotonic_ns();
    drain(recorder);
    tracker_reconsider(recorder->tracker, now_ns);
}

struct profile *recorder_cut(struct recorder *recorder)
{
    uint64_t now_ns = monotonic_ns();
    if (recorder->options.endless) {
        ruby_catalog_prune(recorder->catalog, now_ns, forget_build, recorder->context.loader);
        names_fit_to_period(recorder->context.names);
    }
    flush(recorder, now_ns);
    return close_period(recorder, now_ns);
}

struct profile *recorder_finish(struct recorder *recorder)
{
    /* Stopping can take tens of milliseconds, and samples come until it is done. */
    loader_stop_sampling(recorder->context.loader);
    uint64_t now_ns = monotonic_ns();
    flush(recorder, now_ns);
    tracker_finish(recorder->tracker, now_ns);
    return close_period(recorder, now_ns);
}

void recorder_retarget(struct recorder *recorder, const struct scope *scope)
{
    loader_await_detaching(recorder->context.loader);
    tracker_retarget(recorder->tracker, scope);
    profile_free(take_profile(recorder, monotonic_ns()));
}

void recorder_detach(struct recorder *recorder)
{
    g_clear_pointer(&recorder->profilers, profiler_set_free);
    g_clear_pointer(&recorder->tracker, tracker_free);
    g_clear_pointer(&recorder->context.loader, loader_free);
}

struct probe_settings recorder_probe_settings(const struct recording_options *options)
{
    return (struct probe_settings){
        .rate_hz = options->rate_hz,
        .max_frames = options->frames.max_frames,
        .ticks = options->cpu || options->wall || options->timeline,
        .wall = options->wall,
        .allocations = options->allocations,
        .exact = options->exact,
        .heap_every = options->heap_every,
        .heap_sizes = options->heap_sizes,
        .faults = options->rss,
        .native = options->native,
        .time_gc = options->timeline,
        .tracers = options->tracers,
        .gvl_backfill_ns = gvl_backfill_ns(options),
    };
}

/* The processes that exist are taken in one by one, so what they have gathered by now is thrown away. */
static void begin(struct recorder *recorder)
{
    uint64_t now_ns = monotonic_ns();
    flush(recorder, now_ns);
    profile_free(take_profile(recorder, now_ns));
    recorder->context.has_begun = true;
    recorder->start_ns = recorder->changed_ns = now_ns;
    recorder->start_cpu_ns = own_cpu_ns(recorder);
    recorder->stats.counts = (struct counts){0};
}

struct recorder *recorder_new(const struct recording_options *options, struct ruby_catalog *catalog,
                              const struct scope *scope, const struct process_observer *observer,
                              const struct recorder *predecessor, GError **error)
{
    struct probe_settings settings = recorder_probe_settings(options);
    settings.discover_processes = scope_kind(scope) != SCOPE_PIDS;

    g_autoptr(Recorder) recorder = g_new0(struct recorder, 1);
    recorder->options = *options;
    recorder->catalog = catalog;
    stats_init(&recorder->stats, options->rate_hz, options->overhead_target);
    host_governor_init(&recorder->host, options->overhead_target, options->host_overhead);
    struct profile_builder *builder = builder_new(options);
    struct names *names = names_new();
    names_set_label_filter(names, label_rules_filter, options->label_rules);
    recorder->context = (struct profiler_context){
        .options = &recorder->options,
        .tick_ns = SECOND_NS / options->rate_hz,
        .names = names,
        .symbolizer = symbolizer_new(builder, &recorder->stats, names, &options->frames,
                                     options->native ? ruby_catalog_sandbox(catalog) : NULL),
        .builder = builder,
        .stacks = stack_table_new(),
        .stats = &recorder->stats,
        .drain = drain,
        .recorder = recorder,
    };

    recorder->context.loader = loader_new(&settings, handle_record, recorder, error);
    const struct label_program *rules = label_rules_program(options->label_rules);
    if (!recorder->context.loader || (rules && !loader_set_label_program(recorder->context.loader, rules, error)))
        return NULL;
    recorder->profilers = profiler_set_new(&recorder->context, &recorder->host);
    recorder->tracker = tracker_new(&recorder->context, recorder->profilers, catalog, scope, observer);
    ruby_catalog_want_sites(catalog,
                            (options->timeline ? RUBY_GC_SITES : 0U) | (options->allocations ? RUBY_HEAP_SITES : 0U));
    sandbox_limit_waits(ruby_catalog_sandbox(catalog), options->native ? NATIVE_WAIT_BURST_NS : WAIT_BURST_NS);
    tracker_scan(recorder->tracker, predecessor ? predecessor->tracker : NULL);
    begin(recorder);
    return loader_start_sampling(recorder->context.loader, error) ? g_steal_pointer(&recorder) : NULL;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    recorder_detach(recorder);
    builder_free(recorder->context.builder);
    symbolizer_free(recorder->context.symbolizer);
    names_free(recorder->context.names);
    stack_table_free(recorder->context.stacks);
    stats_clear(&recorder->stats);
    g_free(recorder);
}

int recorder_descriptor(const struct recorder *recorder)
{
    return loader_descriptor(recorder->context.loader);
}

uint64_t recorder_start_ns(const struct recorder *recorder)
{
    return recorder->start_ns;
}

bool recorder_targets_ended(struct recorder *recorder)
{
    return tracker_targets_ended(recorder->tracker, monotonic_ns());
}

const struct stats *recorder_stats(const struct recorder *recorder)
{
    return &recorder->stats;
}

double recorder_overhead_target(const struct recorder *recorder)
{
    return recorder->host.target;
}
