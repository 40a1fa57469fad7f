#include "cli/terminal/summary.h"

#include "format/amounts.h"
#include "format/summary/summary.h"
#include "util/clock.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    LARGEST_HEAPS = 3,
    MOST_RUBIES = 3,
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
                        stats->counts.samples + stats->counts.allocation_samples + stats->counts.fault_samples,
                        stats_lost_samples(stats));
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

static void add_allocations(GString *text, const struct counts *counts, bool exact)
{
    if (exact)
        summary_add_line(
            text, "Allocations: %" PRIu64 " counted; %" PRIu64 " more were out of the probes' reach (Skipped Samples)",
            counts->allocations - counts->skipped_allocations, counts->skipped_allocations);
    else
        summary_add_line(text, "Allocations: %" PRIu64 ", from %" PRIu64 " sample%s; %.1f%% are under Skipped Samples",
                         counts->allocations, counts->allocation_samples, plural(counts->allocation_samples, "s"),
                         percent(counts->skipped_allocations, counts->allocations));
}

static void add_heap(GString *text, const struct growth *growth, bool sizes)
{
    double rss_mb =
        growth->last_rss_bytes ? ((double)growth->last_rss_bytes - (double)growth->first_rss_bytes) / 1e6 : 0;
    g_autofree char *objects =
        estimate_phrase((struct sampled_sum){(int64_t)growth->tracked_objects, {growth->objects_variance, 0}}, "count");
    g_autofree char *size =
        estimate_phrase((struct sampled_sum){(int64_t)growth->tracked_bytes, {growth->bytes_variance, 0}}, "bytes");
    summary_add_line(text, "  %7u  %+7.1f MB  %+10" PRId64 "  %*s%s%s%s", growth->image.pid, rss_mb,
                     (int64_t)(growth->last_slots - growth->first_slots),
                     (int)MAX(OBJECTS_COLUMNS - g_utf8_strlen(objects, -1), 0), "", objects, sizes ? "  " : "",
                     sizes ? size : "");
}

static void add_uncollected(GString *text, const struct growth *growth)
{
    if (growth->has_garbage)
        summary_add_line(text,
                         "Process %u has not collected lately, so its tracked objects include garbage (gc gen age 0)",
                         growth->image.pid);
    else if (growth->uncollected_bytes > MAX(growth->tracked_bytes / 10, WORTH_SHOWING_BYTES))
        summary_add_line(text, "Process %u has about %.0f MB more that no GC has looked at yet", growth->image.pid,
                         (double)growth->uncollected_bytes / 1e6);
}

static void add_heaps(GString *text, const struct stats *stats, bool sizes)
{
    guint shown = MIN(stats->growths->len, LARGEST_HEAPS);
    if (shown == 0)
        return;
    summary_add_line(text, "      pid  RSS growth  live slots  %*s%s", OBJECTS_COLUMNS, "tracked objects",
                     sizes ? "  tracked size" : "");
    for (guint index = 0; index < shown; index++)
        add_heap(text, &g_array_index(stats->growths, struct growth, index), sizes);
    if (stats->growths->len > shown)
        summary_add_line(text, "  and %u smaller, which --stats lists", stats->growths->len - shown);
    for (guint index = 0; index < shown; index++)
        add_uncollected(text, &g_array_index(stats->growths, struct growth, index));
    summary_add_line(text, "Objects older than the recording are not seen, unless they grew large. RSS also has "
                           "garbage, free slots and C's data.");
    if (stats->counts.thinnings > 0)
        summary_add_line(text, "A set of tracked objects was full, so it was thinned and reweighted");
}

static void add_resident_growth(GString *text, const struct resident_growth *growth)
{
    g_autofree char *copied = g_strdup_printf(", and %.1f MB copied after a fork", (double)growth->copied_bytes / 1e6);
    g_autofree char *stackless = g_strdup_printf(", %.1f MB have none", (double)growth->stackless_bytes / 1e6);
    summary_add_line(text, "Anonymous RSS: %+.1f MB by the kernel's count; %.1f MB of new pages have stacks%s%s",
                     (double)growth->counted_bytes / 1e6, (double)growth->new_bytes / 1e6,
                     growth->stackless_bytes ? stackless : "", growth->copied_bytes ? copied : "");
}

static void add_rubies(GString *text, const json_t *rubies)
{
    size_t shown = MIN(json_array_size(rubies), MOST_RUBIES);
    for (size_t index = 0; index < shown; index++) {
        const json_t *ruby = json_array_get(rubies, index);
        uint64_t count = (uint64_t)json_number_at(ruby, "processes");
        summary_add_line(text, "Ruby %s (%s): %" PRIu64 " process%s", json_text_at(ruby, "version"),
                         json_text_at(ruby, "path"), count, plural(count, "es"));
    }
    if (json_array_size(rubies) > shown)
        summary_add_line(text, "  and %zu more, which --stats lists", json_array_size(rubies) - shown);
}

/* What the recording knows beyond its profiles. */
static void add_stats(GString *text, const struct stats *stats, const struct recording_options *options)
{
    const struct counts *counts = &stats->counts;
    uint64_t gc_ns = (uint64_t)digest_gc_ns(stats->digest);
    if (options->timeline && gc_ns >= LEAST_NS)
        summary_add_line(text, "GC pauses: %.2fs%s", seconds_in(gc_ns),
                         counts->sampled_pauses ? ", of which some were sampled and not timed" : "");
    if (options->allocations)
        add_allocations(text, counts, options->exact);
    add_heaps(text, stats, options->heap_sizes);
    if (options->rss)
        add_resident_growth(text, &stats->growth);
    uint64_t samples = counts->samples + counts->allocation_samples + counts->fault_samples;
    add_rubies(text, stats->rubies);
    summary_add_line(
        text, "%" PRIu64 " sample%s in %.1fs. Cost: %.2f%% of a core in BPF, %.2f%% in the profiler, %.0f MB", samples,
        plural(samples, "s"), seconds_in(stats->duration_ns), percent(counts->bpf_ns, stats->duration_ns),
        percent(counts->own_cpu_ns, stats->duration_ns), (double)stats->peak_rss_bytes / 1e6);
    if (counts->truncated > 0)
        summary_add_line(text, "%" PRIu64 " had a stack over --max-frames, and show Truncated Frames",
                         counts->truncated);
    if (counts->native_stacks > 0)
        summary_add_line(text, "Native frames: %.1f%% of %" PRIu64 " stack%s whole",
                         percent(counts->native_stacks - counts->losses[LOSS_NATIVE_FRAMES], counts->native_stacks),
                         counts->native_stacks, counts->native_stacks == 1 ? " is" : "s are");
    if (counts->drawn_waits > 0)
        summary_add_line(text, "To keep within --overhead-target, frequent waits were sampled, and reweighted");
}

void summary_print(const struct stats *stats, const struct recording_options *options, const char *profiles)
{
    g_autoptr(GString) own = g_string_new(NULL);
    add_stats(own, stats, options);
    g_autoptr(GString) arguments = g_string_new(NULL);
    if (profiles)
        summary_add_path(arguments, profiles);
    /* One more line follows, with what was written. */
    g_autoptr(GString) findings =
        summary_text(stats->digest, profiles ? arguments->str : NULL, SUMMARY_LINES - summary_count_lines(own) - 1);
    g_auto(GStrv) lines = g_strsplit(findings->str, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        (g_ascii_isalpha((*line)[strspn(*line, " ")]) ? print_heading : print_line)(stderr, "%s", *line);
    fputs(own->str, stderr);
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

static void warn_of_large_objects(const struct stats *stats)
{
    if (stats->lowest_buffer_duty == 0)
        print_warning("a process's malloc could not be probed, so rare large objects may be missing from the bytes");
    else if (stats->lowest_buffer_duty < 0.5)
        print_warning(
            "malloc was probed for as little as %.2g%% of the time, so rare large objects may be missing from "
            "the bytes; a longer recording or a higher --overhead-target finds more",
            100 * stats->lowest_buffer_duty);
}

void summary_print_warnings(const struct stats *stats)
{
    warn_of_governing(stats);
    warn_of_large_objects(stats);
    if (stats->kernel_names_hidden)
        print_warning(KERNEL_NAMES_HIDDEN);
    for (enum loss loss = 0; loss < LOSS_CAUSES; loss++) {
        uint64_t count = stats->counts.losses[loss];
        if (count > 0)
            print_line(stderr, "lost: %" PRIu64 " %s%s %s", count, loss_cause(loss)->noun, plural(count, "s"),
                       loss_cause(loss)->explanation);
    }

    for (guint index = 0; index < stats->lost_features->len; index++)
        print_warning("%s", (const char *)stats->lost_features->pdata[index]);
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
