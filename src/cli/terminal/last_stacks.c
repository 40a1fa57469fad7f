#include "cli/terminal/last_stacks.h"

#include "profilers/crash/report_text.h"
#include "ruby/symbols/stack_json.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <inttypes.h>

/* The first thread is shown whole. --stats has all the rest. */
enum {
    SHOWN_THREADS = 16,
    FRAMES_OF_OTHERS = 12,
};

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
    uint64_t rest = all - MIN(all, json_array_size(stats->deaths));
    if (rest > 0)
        print_warning("%" PRIu64 " more process%s died of a signal; their last stacks are not kept", rest,
                      plural(rest, "es"));
}
