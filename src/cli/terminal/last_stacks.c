#include "cli/terminal/last_stacks.h"

#include "cli/terminal/terminal.h"
#include "ruby/symbols/stack_json.h"
#include "util/text.h"

#include <inttypes.h>

/* The first thread is shown whole. --stats has all the rest. */
enum {
    SHOWN_THREADS = 16,
    FRAMES_OF_OTHERS = 12,
};

char *last_stacks_headline(const json_t *report)
{
    const char *name = json_text_at(report, "process");
    const char *signal = json_text_at(report, "signal");
    const char *cause = json_text_at(report, "cause");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "process %lld (%s) died of %s", json_number_at(report, "pid"), name ? name : "ruby", signal);
    if (g_str_equal(cause, death_cause_name(DEATH_OUT_OF_MEMORY)))
        g_string_append(text, " from the OOM killer");
    else if (!g_str_equal(cause, signal))
        g_string_append_printf(text, " after %s", cause);
    return g_string_free(text, FALSE);
}

char *last_stacks_thread(const json_t *thread)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s \"%s\"", json_text_at(thread, "id"), json_text_at(thread, "name"));
    if (json_text_at(thread, "endpoint"))
        g_string_append_printf(text, ", serving %s", json_text_at(thread, "endpoint"));
    if (json_text_at(thread, "trace_id"))
        g_string_append_printf(text, ", in trace %s", json_text_at(thread, "trace_id"));
    return g_string_free(text, FALSE);
}

char *last_stacks_retainer(const json_t *retainer)
{
    g_autofree char *frame = frame_to_text(retainer);
    json_int_t bytes = json_number_at(retainer, "bytes");
    g_autofree char *size = bytes ? g_strdup_printf("%.1f MB in ", (double)bytes / 1e6) : NULL;
    return g_strdup_printf("%s%lld objects from %s", size ? size : "", json_number_at(retainer, "objects"), frame);
}

static void print_thread(const json_t *thread, size_t most_frames)
{
    g_autofree char *heading = last_stacks_thread(thread);
    print_line(stderr, "  Thread %s:", heading);
    const json_t *frames = json_object_get(thread, "frames");
    size_t shown = MIN(json_array_size(frames), most_frames);
    for (size_t index = 0; index < shown; index++) {
        g_autofree char *text = frame_to_text(json_array_get(frames, index));
        print_line(stderr, "    %s", text);
    }
    if (shown < json_array_size(frames))
        print_line(stderr, "    and %zu more", json_array_size(frames) - shown);
}

static void print_report(const json_t *report)
{
    g_autofree char *headline = last_stacks_headline(report);
    const json_t *threads = json_object_get(report, "threads");
    size_t count = json_array_size(threads) + (size_t)json_number_at(report, "threads_left_out");
    print_warning("%s. %s", headline, count ? "Its last stacks:" : "Its last stacks were lost.");
    for (size_t index = 0; index < MIN(count, SHOWN_THREADS); index++)
        print_thread(json_array_get(threads, index), index == 0 ? SIZE_MAX : FRAMES_OF_OTHERS);
    if (count > SHOWN_THREADS)
        print_line(stderr, "  and %zu more threads", count - SHOWN_THREADS);

    const json_t *retainers = json_object_get(report, "retainers");
    if (retainers)
        print_line(stderr, json_array_size(retainers) ? "  Top retaining sites, as of its last GC:"
                                                      : "  No sampled object had survived a GC.");
    for (size_t index = 0; index < json_array_size(retainers); index++) {
        g_autofree char *text = last_stacks_retainer(json_array_get(retainers, index));
        print_line(stderr, "    %s", text);
    }
}

size_t last_stacks_print(const struct stats *stats, size_t first)
{
    for (size_t index = first; index < json_array_size(stats->deaths); index++)
        print_report(json_array_get(stats->deaths, index));
    return json_array_size(stats->deaths);
}

void last_stacks_print_rest(const struct stats *stats)
{
    uint64_t all = 0;
    for (enum death_cause cause = 0; cause < DEATH_CAUSES; cause++)
        all += stats->counts.deaths[cause];
    uint64_t rest = all - json_array_size(stats->deaths);
    if (rest > 0)
        print_warning("%" PRIu64 " more process%s died of a signal; their last stacks are not kept", rest,
                      plural(rest, "es"));
}
