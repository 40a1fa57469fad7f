#include "collect/recorder.h"

#include "collect/heap.h"
#include "collect/heap_moment.h"
#include "collect/heap_probes.h"
#include "collect/subject.h"
#include "profile/comments.h"
#include "target/procfs.h"
#include "util/text.h"
#include "version.h"

#include <string.h>

#define ORPHAN_HEAP_NS (10 * SECOND_NS)
/* For each process, between rounds of them all. Wakings grow with their number too, so a round at each would square it.
 */
#define ROUND_GAP_NS (2 * MILLISECOND_NS)

enum {
    PROFILE_FORMAT_VERSION = 1,
    /* A wait that is skipped at one visit may be long only by the next. */
    VISITS_AFTER_SKIPPING = 2,
    RECORD_COST_SMOOTHING = 4,
    FEWEST_RECORDS_TIMED = 8,
};

struct recorder {
    struct collection collection;
    struct ruby_catalog *catalog;
    struct tracker *tracker;
    struct tracker_listener listener;
    GHashTable *subjects; /* pid → struct subject */
    uint64_t start_ns;    /* 0 until the recording has begun */
    uint64_t start_cpu_ns;
    uint64_t period_start_ns;
    int64_t period_epoch_ns;
    struct counts before_period;
    uint64_t records; /* in the present drain */
    uint64_t record_cost_ns;
    uint64_t next_visit_ns;
    uint64_t last_round_ns;
    uint64_t next_round_ns; /* when a subject has asked for one */
    uint32_t orphan_searches_due;
};

static struct subject *subject_of(const struct recorder *recorder, const struct tracked *process)
{
    return process ? g_hash_table_lookup(recorder->subjects, GUINT_TO_POINTER(process->image.pid)) : NULL;
}

static struct subject *subject_with(const struct recorder *recorder, const struct image_id *image)
{
    struct subject *subject = g_hash_table_lookup(recorder->subjects, GUINT_TO_POINTER(image->pid));
    return subject && subject_image(subject)->born_ns == image->born_ns ? subject : NULL;
}

static void handle_record(void *context, const struct record_header *record, size_t size)
{
    struct recorder *recorder = context;
    struct collection *collection = &recorder->collection;
    if (record->kind == RECORD_EXIT)
        subject_handle(collection, subject_of(recorder, tracker_find(recorder->tracker, &record->image)), record);
    if (record->kind == RECORD_IDENTITY) {
        tracker_handle_identity(recorder->tracker, (const struct identity_record *)record);
        return;
    }
    if (record->kind >= RECORD_STRANGER && record->kind <= RECORD_EXIT) {
        tracker_handle(recorder->tracker, (const struct process_record *)record);
        return;
    }
    /* Not before this: finding a process takes it in, and its fork or exec would then be passed over. */
    struct tracked *process = tracker_find(recorder->tracker, &record->image);
    recorder->records += record->kind <= RECORD_GC;
    if (record->kind >= RECORD_FRAME && record->kind <= RECORD_TITLE)
        names_learn(collection->names, process ? process->ruby : NULL, (const struct description *)record, size);
    else
        subject_handle(collection, subject_of(recorder, process), record);
}

static void on_began(void *context, struct tracked *process)
{
    struct recorder *recorder = context;
    /* A process that we saw start has been Ruby all its life, though it took a moment to tell. */
    uint64_t now_ns = monotonic_ns();
    bool seen_starting = process->forked || (process->just_executed && now_ns - process->image.born_ns < SECOND_NS);
    uint64_t since_ns = seen_starting ? MAX(process->image.born_ns, recorder->period_start_ns) : now_ns;
    const struct recorder_observer *observer = recorder->collection.options.observer;
    if (observer)
        observer->began(observer->context, process, since_ns);
    if (recorder->collection.native)
        native_begin_process(recorder->collection.native, process->image.pid,
                             process->forked ? process->parent.pid : 0);
    /* First, since its probes may find an object to track at once. */
    probes_share_chunks(recorder->collection.probes, g_hash_table_size(recorder->subjects) + 1);
    g_hash_table_insert(recorder->subjects, GUINT_TO_POINTER(process->image.pid),
                        subject_new(&recorder->collection, process, since_ns));
    /* Its first burst of allocations must end on time. */
    if (recorder->collection.options.allocations)
        recorder->next_round_ns = 0;
}

static void on_ended(void *context, struct tracked *process, uint64_t time_ns)
{
    struct recorder *recorder = context;
    subject_end(subject_of(recorder, process), time_ns);
    g_hash_table_remove(recorder->subjects, GUINT_TO_POINTER(process->image.pid));
    names_end_process(recorder->collection.names, process->image.pid);
    if (recorder->collection.native)
        native_end_process(recorder->collection.native, process->image.pid);
    probes_share_chunks(recorder->collection.probes, g_hash_table_size(recorder->subjects));
    const struct recorder_observer *observer = recorder->collection.options.observer;
    if (observer)
        observer->ended(observer->context, process, time_ns);
}

static void on_refused(void *context, const struct tracked *process, const char *reason)
{
    struct recorder *recorder = context;
    stats_note_refusal(&recorder->collection.stats, process->image.pid, reason);
}

static void on_missed(void *context, struct tracked *process, uint32_t tid, uint32_t count, enum ruby_stage stage)
{
    static const enum placeholder ROWS[] = {[RUBY_IN_PROGRAM] = PLACEHOLDER_UNKNOWN,
                                            [RUBY_IN_PRELUDE] = PLACEHOLDER_STARTING,
                                            [RUBY_IN_C] = PLACEHOLDER_NATIVE};
    struct collection *collection = &((struct recorder *)context)->collection;
    /* Without a profile of time, such a tick only served to find the process. */
    if (!collection->options.cpu && !collection->options.wall)
        return;
    row_id row = collection_placeholder(collection, process, tid, ROWS[stage]);
    collection_credit_cpu(collection, row, count, monotonic_ns());
    collection->stats.counts.samples += count;
    collection->stats.counts.losses[LOSS_UNRECOGNISED] += stage == RUBY_IN_PROGRAM ? count : 0;
}

static uint64_t own_cpu_ns(const struct recorder *recorder)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + sandbox_cpu_ns(ruby_catalog_sandbox(recorder->catalog));
}

static int64_t epoch_offset_ns(void)
{
    return (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns());
}

static void count_losses(struct collection *collection)
{
    const struct probe_state *state = probes_state(collection->probes);
    uint64_t *losses = collection->stats.counts.losses;
    losses[LOSS_BUFFER_FULL] = state->lost_samples;
    losses[LOSS_UNEXAMINED] = collection->options.cpu || collection->options.wall ? state->lost_strangers : 0;
    losses[LOSS_DETAILS] = state->lost_details;
    losses[LOSS_PROCESS_EVENTS] = state->lost_events;
    losses[LOSS_PROCESS_TABLE] = state->lost_processes;
    losses[LOSS_THREAD_TABLE] = state->lost_threads;
    losses[LOSS_ALLOCATIONS] = state->lost_allocations;
    losses[LOSS_OBJECTS] = state->lost_objects;
    collection->stats.counts.thinnings = state->thinnings;
}

static void drain(struct recorder *recorder)
{
    struct collection *collection = &recorder->collection;
    struct probe_state *state = probes_state(collection->probes);
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* The system clock may have been set since the last time. */
    ledger_set_clock(collection->ledger, epoch_offset_ns());
    recorder->records = 0;
    probes_drain(collection->probes);
    if (recorder->records >= FEWEST_RECORDS_TIMED) {
        uint64_t cost_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns) / recorder->records;
        recorder->record_cost_ns += cost_ns / RECORD_COST_SMOOTHING - recorder->record_cost_ns / RECORD_COST_SMOOTHING;
    }
    if (names_turn_over(collection->names)) {
        state->key_salt++;
        collection->names_generation++;
    }

    count_losses(collection);
}

/* A thread that executes a program takes its process's id, and leaves a clock under its own. */
static void drop_if_left_behind(struct probes *probes, const struct thread_entry *thread)
{
    struct process_entry process;
    if (!probes_get_process(probes, thread->image.pid, &process) || process.image.born_ns != thread->image.born_ns)
        probes_drop_thread(probes, thread->tid);
}

/* Drains the ring, and then shows each subject its threads' clocks as they were just before. In that order no clock
 * can speak of a wait whose stack has not come yet. */
static void visit_threads(struct recorder *recorder, uint64_t now_ns,
                          void (*visit)(struct timekeeper *, const struct thread_entry *, uint64_t))
{
    g_autoptr(GArray) entries = probes_threads(recorder->collection.probes);
    drain(recorder);
    for (guint index = 0; index < entries->len; index++) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        struct subject *subject = subject_with(recorder, &entry->image);
        if (subject)
            visit(subject_timekeeper(subject), entry, now_ns);
        else
            drop_if_left_behind(recorder->collection.probes, entry);
    }
}

static bool orphans_are_due(struct recorder *recorder, uint64_t now_ns)
{
    if (now_ns < recorder->next_visit_ns)
        return false;
    recorder->next_visit_ns = now_ns + VISIT_INTERVAL_NS;
    if (__atomic_exchange_n(&probes_state(recorder->collection.probes)->skipped_waits, 0, __ATOMIC_RELAXED))
        recorder->orphan_searches_due = VISITS_AFTER_SKIPPING;
    if (recorder->orphan_searches_due == 0)
        return false;
    recorder->orphan_searches_due--;
    return true;
}

static uint64_t step_subjects(struct recorder *recorder, uint64_t now_ns)
{
    uint64_t gap_ns = (MAX(g_hash_table_size(recorder->subjects), 1) - 1) * ROUND_GAP_NS;
    if (now_ns < MIN(recorder->next_round_ns, recorder->last_round_ns + MIN(gap_ns, SECOND_NS)))
        return recorder->next_round_ns;

    uint64_t next_ns = NEVER_NS;
    bool hooked = false;
    GHashTableIter cursor;
    gpointer subject;
    for (g_hash_table_iter_init(&cursor, recorder->subjects); g_hash_table_iter_next(&cursor, NULL, &subject);) {
        uint64_t due_ns = subject_step(subject, recorder->record_cost_ns, now_ns);
        next_ns = MIN(next_ns, due_ns);
        hooked |= subject_timekeeper(subject) && timekeeper_is_hooked(subject_timekeeper(subject));
    }
    /* Even a hook that returns at once is too dear for a process that has been put on polling. */
    if (!hooked && g_hash_table_size(recorder->subjects) > 0)
        probes_set_hooked(recorder->collection.probes, false);
    recorder->last_round_ns = now_ns;
    recorder->next_round_ns = next_ns;
    return next_ns;
}

/* Forgets the stacks that no tracked object needs, and the heaps of forked children that were never taken in. */
static void age_origins(struct recorder *recorder, uint64_t now_ns)
{
    struct collection *collection = &recorder->collection;
    g_autoptr(GArray) images = probes_heap_images(collection->probes);
    for (guint index = 0; index < images->len; index++) {
        const struct image_id *image = &g_array_index(images, struct image_id, index);
        if (subject_with(recorder, image) || image->born_ns + ORPHAN_HEAP_NS > now_ns)
            heap_keep_origins(collection, image);
        else
            probes_drop_heap(collection->probes, image);
    }
    origins_age(collection->origins);
    probes_state(collection->probes)->origin_generation++;
}

uint64_t recorder_step(struct recorder *recorder)
{
    uint64_t now_ns = monotonic_ns();
    if (orphans_are_due(recorder, now_ns))
        visit_threads(recorder, now_ns, timekeeper_adopt_if_orphan);
    else
        drain(recorder);

    now_ns = monotonic_ns();
    recorder->collection.stats.duration_ns = now_ns - recorder->start_ns;
    if (origins_are_crowded(recorder->collection.origins))
        age_origins(recorder, now_ns);
    struct budget *budget = &recorder->collection.budget;
    if (budget_is_due(budget, now_ns))
        budget_update(budget, recorder->collection.stats.counts.bpf_ns + own_cpu_ns(recorder), now_ns);
    sandbox_end_idle(ruby_catalog_sandbox(recorder->catalog), now_ns);
    uint64_t next_exam_ns = tracker_examine(recorder->tracker, now_ns);
    uint64_t next_poll_ns = step_subjects(recorder, monotonic_ns());
    return MIN(MIN(next_exam_ns, next_poll_ns), recorder->next_visit_ns);
}

static void settle_subject(gpointer pid, gpointer subject, gpointer now_ns)
{
    (void)pid;
    subject_settle(subject, *(const uint64_t *)now_ns);
}

static void carry_subject(gpointer pid, gpointer subject, gpointer earlier)
{
    (void)pid;
    subject_carry(subject, earlier);
}

static void settle(struct recorder *recorder, uint64_t now_ns)
{
    struct collection *collection = &recorder->collection;
    visit_threads(recorder, now_ns, timekeeper_observe);
    g_hash_table_foreach(recorder->subjects, settle_subject, &now_ns);

    /* What is left was lost by more processes than the kernel could keep count for. */
    uint64_t lost = collection->stats.counts.losses[LOSS_BUFFER_FULL];
    if (lost > collection->losses_entered) {
        row_id row = collection_placeholder(collection, NULL, 0, PLACEHOLDER_LOST);
        collection_credit_cpu(collection, row, lost - collection->losses_entered, now_ns);
        collection->losses_entered = lost;
    }
}

static struct profile *turn(struct recorder *recorder, uint64_t now_ns)
{
    heap_moment_close(recorder->collection.heap_moment, recorder->collection.ledger, &recorder->collection.stats);
    struct profile *profile = ledger_turn(recorder->collection.ledger);
    g_hash_table_foreach(recorder->subjects, carry_subject, profile);
    origins_carry(recorder->collection.origins, recorder->collection.ledger, profile);
    profile_header(profile)->start_ns = recorder->period_epoch_ns;
    profile_header(profile)->duration_ns = (int64_t)(now_ns - recorder->period_start_ns);

    /* Periods abut to the nanosecond, unless the system clock has been set. */
    int64_t by_clock_ns = (int64_t)now_ns + epoch_offset_ns();
    recorder->period_epoch_ns += profile_header(profile)->duration_ns;
    if (ABS(by_clock_ns - recorder->period_epoch_ns) > (int64_t)MILLISECOND_NS)
        recorder->period_epoch_ns = by_clock_ns;
    recorder->period_start_ns = now_ns;
    return profile;
}

static struct profile *close_period(struct recorder *recorder, uint64_t now_ns)
{
    struct stats *stats = &recorder->collection.stats;
    count_losses(&recorder->collection);
    stats->duration_ns = now_ns - recorder->start_ns;
    stats->peak_rss_bytes = procfs_own_peak_rss();
    stats->counts.own_cpu_ns = own_cpu_ns(recorder) - recorder->start_cpu_ns;
    stats->counts.losses[LOSS_TRACE_IDS] = ledger_untraced(recorder->collection.ledger);
    stats->counts.losses[LOSS_LABELS] = ledger_unlabelled(recorder->collection.ledger);
    stats->counts.losses[LOSS_TIMESTAMPS] = ledger_untimed(recorder->collection.ledger);

    struct profile *profile = turn(recorder, now_ns);
    const char *host = g_get_host_name();
    g_autofree char *text = text_from_bytes(host, strlen(host));
    profile_add_comment(profile, "format_version=%d", PROFILE_FORMAT_VERSION);
    profile_add_comment(profile, "profiler=rbprof-bpf " RBPROF_VERSION);
    profile_add_comment(profile, "host=%s", text);
    if (recorder->collection.options.allocations)
        profile_add_comment(profile, COMMENT_ALLOCATIONS "=%s",
                            recorder->collection.options.exact ? "exact" : "sampled");
    stats_close_period(stats, &recorder->before_period, profile);
    if (recorder->collection.options.endless)
        stats_forget_details(stats);
    else
        stats_digest(stats, profile);
    recorder->before_period = stats->counts;
    return profile;
}

static void forget_build(void *probes, const struct ruby_build *build)
{
    probes_forget_build(probes, build);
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
    if (recorder->collection.options.endless) {
        ruby_catalog_prune(recorder->catalog, now_ns, forget_build, recorder->collection.probes);
        names_fit_to_period(recorder->collection.names);
    }
    settle(recorder, now_ns);
    age_origins(recorder, now_ns);
    return close_period(recorder, now_ns);
}

struct profile *recorder_finish(struct recorder *recorder)
{
    /* Stopping can take tens of milliseconds, and samples come until it is done. */
    probes_stop_sampling(recorder->collection.probes);
    uint64_t now_ns = monotonic_ns();
    settle(recorder, now_ns);
    tracker_finish(recorder->tracker, now_ns);
    return close_period(recorder, now_ns);
}

void recorder_retarget(struct recorder *recorder, const struct scope *scope)
{
    probes_await_detaching(recorder->collection.probes);
    tracker_retarget(recorder->tracker, scope);
    profile_free(turn(recorder, monotonic_ns()));
}

void recorder_detach(struct recorder *recorder)
{
    g_clear_pointer(&recorder->tracker, tracker_free);
    g_clear_pointer(&recorder->collection.parked_probes, parked_probes_free);
    g_clear_pointer(&recorder->collection.probes, probes_free);
}

struct probes_options recorder_probes_options(const struct recorder_options *options)
{
    return (struct probes_options){
        .rate_hz = options->rate_hz,
        .max_frames = options->frames.max_frames,
        .ticks = options->cpu || options->wall || options->timeline,
        .wall = options->wall,
        .allocations = options->allocations,
        .exact = options->exact,
        .heap_every = options->heap_every,
        .heap_sizes = options->heap_sizes,
        .native = options->native,
        .time_gc = options->timeline,
        .tracers = options->tracers,
        /* Samples come at intervals, so a wait is adopted well before the threshold. */
        .gvl_adoption_ns = options->gvl_threshold_ns / 4,
    };
}

static void free_subject(gpointer subject)
{
    subject_free(subject);
}

/* The processes that exist are taken in one by one, so what they have gathered by now is thrown away. */
static void begin(struct recorder *recorder)
{
    uint64_t now_ns = monotonic_ns();
    settle(recorder, now_ns);
    profile_free(turn(recorder, now_ns));
    recorder->start_ns = now_ns;
    recorder->start_cpu_ns = own_cpu_ns(recorder);
    recorder->collection.stats.counts = (struct counts){0};
}

struct recorder *recorder_new(const struct recorder_options *options, struct ruby_catalog *catalog,
                              const struct scope *scope, GError **error)
{
    struct probes_options probes_options = recorder_probes_options(options);
    probes_options.report_strangers = scope_kind(scope) != SCOPE_PIDS;
    uint64_t tick_ns = SECOND_NS / options->rate_hz;

    g_autoptr(Recorder) recorder = g_new0(struct recorder, 1);
    struct collection *collection = &recorder->collection;
    collection->options = *options;
    collection->tick_ns = tick_ns;
    collection->account_options = (struct account_options){tick_ns, probes_options.gvl_adoption_ns, VISIT_INTERVAL_NS};
    collection->names = names_new();
    collection->ledger = ledger_new(&(struct ledger_options){tick_ns, options->cpu, options->wall, options->timeline,
                                                             options->allocations, options->heap_every > 0,
                                                             options->heap_sizes, options->endless});
    collection->origins = origins_new();
    collection->heap_moment = heap_moment_new();
    collection->random = g_rand_new();
    stats_init(&collection->stats, options->rate_hz, options->overhead_target);
    if (options->native) {
        collection->native = native_new(ruby_catalog_sandbox(catalog));
        collection->stats.kernel_names_hidden = native_lacks_kernel_names(collection->native);
    }
    recorder->subjects = g_hash_table_new_full(NULL, NULL, NULL, free_subject);
    recorder->catalog = catalog;
    recorder->listener = (struct tracker_listener){recorder, on_began, on_ended, on_refused, on_missed};
    budget_init(&collection->budget, options->overhead_target, options->host_overhead);

    collection->probes = probes_new(&probes_options, handle_record, recorder, error);
    if (!collection->probes)
        return NULL;
    recorder->tracker = tracker_new(collection->probes, catalog, scope, &recorder->listener,
                                    options->observer ? &options->observer->filter : NULL, options->command_lines);
    ruby_catalog_want_sites(catalog,
                            (options->timeline ? RUBY_GC_SITES : 0U) | (options->allocations ? RUBY_HEAP_SITES : 0U));
    sandbox_limit_waits(ruby_catalog_sandbox(catalog));
    tracker_scan(recorder->tracker, options->predecessor ? options->predecessor->tracker : NULL);
    begin(recorder);
    return probes_start_sampling(collection->probes, error) ? g_steal_pointer(&recorder) : NULL;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    g_hash_table_unref(recorder->subjects);
    tracker_free(recorder->tracker);
    parked_probes_free(recorder->collection.parked_probes);
    probes_free(recorder->collection.probes);
    ledger_free(recorder->collection.ledger);
    names_free(recorder->collection.names);
    native_free(recorder->collection.native);
    origins_free(recorder->collection.origins);
    heap_moment_free(recorder->collection.heap_moment);
    g_rand_free(recorder->collection.random);
    stats_clear(&recorder->collection.stats);
    g_free(recorder);
}

int recorder_descriptor(const struct recorder *recorder)
{
    return probes_descriptor(recorder->collection.probes);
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
    return &recorder->collection.stats;
}

double recorder_overhead_target(const struct recorder *recorder)
{
    return recorder->collection.budget.target;
}
