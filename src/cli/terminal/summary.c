#include "cli/terminal/summary.h"

#include "format/amounts.h"
#include "profile/labels.h"
#include "ruby/threads/state.h"
#include "util/clock.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WORTH_SHOWING_NS (5 * MILLISECOND_NS)

enum {
    HOTTEST_METHODS = 10,
    LONGEST_GVL_WAITS = 10,
    LARGEST_HEAPS = 10,
    OBJECTS_COLUMNS = 18,
    WORTH_SHOWING_BYTES = 1000 * 1000,
    USUAL_COLUMNS = 80,
    PROGRESS_COLUMNS = 52,
};

/* Beside a command's output, the line keeps to the right edge and puts the cursor back, so that it erases nothing. */
static void draw_progress(const char *text, bool shared)
{
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = window.ws_col ? window.ws_col : USUAL_COLUMNS;
    if (!shared)
        fprintf(stderr, "\r%.*s\033[K", columns - 1, text);
    else if (columns > PROGRESS_COLUMNS)
        fprintf(stderr, "\0337\r\033[%dC%*.*s\0338", columns - PROGRESS_COLUMNS - 1, PROGRESS_COLUMNS, PROGRESS_COLUMNS,
                text);
}

void summary_show_progress(const struct stats *stats, bool shared)
{
    g_autofree char *text =
        g_strdup_printf("%.1fs, %u process%s, %" PRIu64 " samples, %" PRIu64 " lost", seconds_in(stats->duration_ns),
                        stats->processes, plural(stats->processes, "es"),
                        stats->counts.samples + stats->counts.allocation_samples, stats_lost_samples(stats));
    draw_progress(text, shared);
}

void summary_clear_progress(bool shared)
{
    draw_progress("", shared);
}

guint summary_warn_of_refusals(const struct stats *stats, guint first)
{
    for (guint index = first; index < stats->refusals->len; index++) {
        const struct refusal *refusal = stats->refusals->pdata[index];
        print_warning("process %u is not profiled: %s", refusal->first_pid, refusal->reason);
    }
    return stats->refusals->len;
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Always 12 columns: "±" is two bytes, so a margin is padded to 6 bytes and an empty one to 5. */
static char *share_text(struct sampled_sum part, struct sampled_sum whole)
{
    struct estimate_text text = estimate_text(part, whole, "");
    return g_strdup_printf("%6s %-*s", text.share, text.share_margin[0] ? 6 : 5, text.share_margin);
}

static void print_hottest(struct digest *digest, const struct recording_options *options)
{
    g_autoptr(GArray) ranking = digest_methods(digest);
    struct sampled_sum whole = {0};
    for (guint index = 0; index < ranking->len; index++)
        sampled_sum_add(&whole, g_array_index(ranking, struct ranked_method, index).self);
    g_autofree char *time =
        estimate_phrase(options->cpu ? whole : (struct sampled_sum){.value = whole.value}, "nanoseconds");
    if (whole.value > 0 && (options->cpu || options->wall))
        print_heading(stderr, "    self         total        hottest methods, of %s of %s", time,
                      options->cpu ? TYPE_CPU_TIME : TYPE_WALL_TIME);
    else if (whole.value > 0)
        print_heading(stderr, "    self         total        hottest methods, of %" PRId64 " allocations", whole.value);
    for (guint index = 0; index < MIN(ranking->len, HOTTEST_METHODS); index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        g_autofree char *self = share_text(method->self, whole);
        g_autofree char *total = share_text(method->total, whole);
        if (method->self.value > 0)
            print_line(stderr, "  %s  %s  %s", self, total, method->label);
    }
}

static void print_waits(const struct digest *digest)
{
    g_autoptr(GString) states = g_string_new(NULL);
    for (enum thread_state state = 0; state < STATE_COUNT; state++) {
        uint64_t wall_ns = (uint64_t)digest_wall_in(digest, thread_state_name(state));
        if (wall_ns >= WORTH_SHOWING_NS)
            g_string_append_printf(states, "%s %.2fs %s", states->len ? "," : "", seconds_in(wall_ns),
                                   thread_state_name(state));
    }
    if (states->len > 0)
        print_line(stderr, "Threads' wall time:%s", states->str);

    g_autoptr(GArray) waits = digest_gvl_waits(digest);
    for (guint index = 0; index < MIN(waits->len, LONGEST_GVL_WAITS); index++) {
        const struct pid_total *total = &g_array_index(waits, struct pid_total, index);
        g_autofree char *whose =
            total->pid ? g_strdup_printf("process %" PRId64, total->pid) : g_strdup("other processes");
        if ((uint64_t)total->value >= WORTH_SHOWING_NS)
            print_line(stderr, "GVL: the threads of %s waited %.2fs", whose, seconds_in((uint64_t)total->value));
    }
}

static void print_allocations(const struct counts *counts, bool exact)
{
    if (exact)
        print_line(stderr,
                   "Allocations: %" PRIu64 " counted; %" PRIu64 " more were out of the probes' reach (Skipped Samples)",
                   counts->allocations - counts->skipped_allocations, counts->skipped_allocations);
    else
        print_line(stderr, "Allocations: %" PRIu64 ", from %" PRIu64 " sample%s; %.1f%% are under Skipped Samples",
                   counts->allocations, counts->allocation_samples, plural(counts->allocation_samples, "s"),
                   percent(counts->skipped_allocations, counts->allocations));
}

static void print_heap(const struct growth *growth, bool sizes)
{
    double rss_mb =
        growth->last_rss_bytes ? ((double)growth->last_rss_bytes - (double)growth->first_rss_bytes) / 1e6 : 0;
    g_autofree char *objects =
        estimate_phrase((struct sampled_sum){(int64_t)growth->tracked_objects, {growth->objects_variance, 0}}, "count");
    g_autofree char *size =
        estimate_phrase((struct sampled_sum){(int64_t)growth->tracked_bytes, {growth->bytes_variance, 0}}, "bytes");
    print_line(stderr, "  %7u  %+7.1f MB  %+10" PRId64 "  %*s%s%s%s", growth->image.pid, rss_mb,
               (int64_t)(growth->last_slots - growth->first_slots),
               (int)MAX(OBJECTS_COLUMNS - g_utf8_strlen(objects, -1), 0), "", objects, sizes ? "  " : "",
               sizes ? size : "");
}

static void print_uncollected(const struct growth *growth)
{
    if (growth->has_garbage)
        print_line(stderr, "Process %u has not collected lately, so its tracked objects include garbage (gc gen age 0)",
                   growth->image.pid);
    else if (growth->uncollected_bytes > MAX(growth->tracked_bytes / 10, WORTH_SHOWING_BYTES))
        print_line(stderr, "Process %u has about %.0f MB more that no GC has looked at yet", growth->image.pid,
                   (double)growth->uncollected_bytes / 1e6);
}

static void print_heaps(const struct stats *stats, bool sizes)
{
    guint shown = MIN(stats->growths->len, LARGEST_HEAPS);
    if (shown == 0)
        return;
    print_heading(stderr, "      pid  RSS growth  live slots  %*s%s", OBJECTS_COLUMNS, "tracked objects",
                  sizes ? "  tracked size" : "");
    for (guint index = 0; index < shown; index++)
        print_heap(&g_array_index(stats->growths, struct growth, index), sizes);
    if (stats->growths->len > shown)
        print_line(stderr, "  and %u smaller, which --stats lists", stats->growths->len - shown);
    for (guint index = 0; index < shown; index++)
        print_uncollected(&g_array_index(stats->growths, struct growth, index));
    print_line(stderr,
               "Objects older than the recording are not seen. RSS growth beyond these sizes is Ruby's free slots, "
               "older objects that grew, or malloc's.");
    if (stats->counts.thinnings > 0)
        print_line(stderr, "A set of tracked objects was full, so it was thinned and reweighted");
}

void summary_print(const struct stats *stats, const struct recording_options *options)
{
    const struct counts *counts = &stats->counts;
    print_hottest(stats->digest, options);
    print_waits(stats->digest);
    uint64_t gc_ns = (uint64_t)digest_gc_ns(stats->digest);
    if (gc_ns >= WORTH_SHOWING_NS)
        print_line(stderr, "GC: %.2fs%s", seconds_in(gc_ns),
                   options->timeline && counts->sampled_pauses ? ", of which some pauses were sampled and not timed"
                                                               : "");
    if (options->allocations)
        print_allocations(counts, options->exact);
    print_heaps(stats, options->heap_sizes);
    uint64_t samples = counts->samples + counts->allocation_samples;
    for (size_t index = 0; index < json_array_size(stats->rubies); index++) {
        const json_t *ruby = json_array_get(stats->rubies, index);
        uint64_t count = (uint64_t)json_number_at(ruby, "processes");
        print_line(stderr, "Ruby %s (%s): %" PRIu64 " process%s", json_text_at(ruby, "version"),
                   json_text_at(ruby, "path"), count, plural(count, "es"));
    }
    print_line(stderr, "%" PRIu64 " sample%s in %.1fs. Cost: %.2f%% of a core in BPF, %.2f%% in the profiler, %.0f MB",
               samples, plural(samples, "s"), seconds_in(stats->duration_ns),
               percent(counts->bpf_ns, stats->duration_ns), percent(counts->own_cpu_ns, stats->duration_ns),
               (double)stats->peak_rss_bytes / 1e6);
    if (counts->truncated > 0)
        print_line(stderr, "%" PRIu64 " had a stack over --max-frames, and show Truncated Frames", counts->truncated);
    if (counts->native_stacks > 0)
        print_line(stderr, "Native frames: %.1f%% of %" PRIu64 " stack%s whole",
                   percent(counts->native_stacks - counts->losses[LOSS_NATIVE_FRAMES], counts->native_stacks),
                   counts->native_stacks, counts->native_stacks == 1 ? " is" : "s are");
    if (counts->drawn_waits > 0)
        print_line(stderr, "To keep within --overhead-target, frequent waits were sampled, and reweighted");
}

static void warn_of_governing(const struct stats *stats)
{
    if (stats->governed_processes == 0)
        return;
    g_autoptr(GString) measures = g_string_new(NULL);
    if (stats->longest_stride > 1)
        g_string_append_printf(measures, "; the effective rate was %.3g Hz",
                               stats_effective_rate(stats, &(struct counts){0}));
    if (stats->polled)
        g_string_append(measures, "; wall time was polled");
    if (stats->gc_probes_rested)
        g_string_append(measures, "; GC pauses were sampled");
    if (stats->lowest_duty < 1)
        g_string_append_printf(measures, "; allocations were probed for as little as %.2g%% of the time",
                               100 * stats->lowest_duty);
    print_warning("the governor slowed sampling of %u process%s to keep within the %g%% --overhead-target%s; totals "
                  "are reweighted",
                  stats->governed_processes, plural(stats->governed_processes, "es"), 100 * stats->overhead_target,
                  measures->str);
}

void summary_print_warnings(const struct stats *stats)
{
    warn_of_governing(stats);
    if (stats->kernel_names_hidden)
        print_warning(KERNEL_NAMES_HIDDEN);
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++) {
        uint64_t count = stats->counts.losses[loss];
        if (count > 0)
            print_line(stderr, "lost: %" PRIu64 " %s%s %s", count, loss_cause(loss)->noun, plural(count, "s"),
                       loss_cause(loss)->explanation);
    }

    for (guint index = 0; index < stats->unprobed->len; index++) {
        const struct refusal *unprobed = stats->unprobed->pdata[index];
        guint others = unprobed->processes - 1;
        g_autofree char *more = others ? g_strdup_printf(" and %u more", others) : NULL;
        print_warning("the allocations of process %u%s have no stacks: %s", unprobed->first_pid, more ? more : "",
                      unprobed->reason);
    }

    uint64_t refused = refusals_total(stats->refusals);
    if (refused > 0)
        print_warning("%" PRIu64 " process%s could not be profiled", refused, plural(refused, "es"));
    else if (stats->processes == 0)
        print_warning("no Ruby process ran, so the profile is empty; `rbprof-bpf ps` lists those that are running");
}
