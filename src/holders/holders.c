#include "holders/holders.h"

#include "holders/paths/naming.h"
#include "holders/read/reader.h"
#include "proc/procfs.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/clock.h"

#include <inttypes.h>

enum {
    ATTEMPTS = 3,     /* each ends if the heap is compacted */
    WORK_A_BYTE = 16, /* a sound heap takes 2 to 4 */
};

static bool is_exiting(struct walk *walk)
{
    walk_load_thread(walk, main_thread_of(walk));
    return walk->faults || thread_status(walk) == walk->build.layout.status_killed;
}

static void add_figure(struct profile *profile, const char *key, pid_t pid, uint64_t figure)
{
    profile_add_comment(profile, "%s%d=%" PRIu64, key, pid, figure);
}

static void add_figures(const struct reader *reader, pid_t pid, struct profile *profile)
{
    const struct graph *graph = reader->graph;
    uint64_t garbage_bytes = 0, used_bytes = 0;
    for (size_t index = 0; index < graph->pages.length; index++) {
        const struct heap_page *page = &VECTOR_AT(graph->pages, struct heap_page, index);
        for (uint32_t slot = 0; slot < page->slot_count; slot++) {
            const struct node *node = graph_node(graph, page->first_node + slot);
            used_bytes += node_is_free(node) ? 0 : page->slot_bytes;
            garbage_bytes += node->state & NODE_CLAIMED ? 0 : node_bytes(graph, node);
        }
    }
    add_figure(profile, COMMENT_HEAP_GARBAGE, pid, garbage_bytes);
    add_figure(profile, COMMENT_HEAP_FREE, pid, reader->page_bytes - MIN(used_bytes, reader->page_bytes));
    add_figure(profile, COMMENT_HEAP_CHANGED, pid, reader->changed);
    if (!pid)
        return;
    add_figure(profile, COMMENT_HEAP_RSS, pid, procfs_rss(pid));
    add_figure(profile, COMMENT_HEAP_FILES, pid, (uint64_t)procfs_numbers(pid, "status", "RssFile:").at[0] << 10);
}

static struct profile *make_profile(struct reader *reader, const struct heap_target *target, const char *name)
{
    pid_t pid = target->process ? ruby_process_pid(target->process) : 0;
    struct profile *profile = profile_new();
    profile_add_type(profile, TYPE_HEAP_OBJECTS, "count");
    profile_header(profile)->default_type = profile_add_type(profile, TYPE_HEAP_BYTES, "bytes");
    profile_header(profile)->start_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    comments_add_origin(profile);
    if (target->process)
        profile_add_comment(profile, COMMENT_RUBY "%d=%s", pid, ruby_process_binary(target->process)->release);
    struct label labels[] = {profile_number_label(profile, LABEL_PID, pid),
                             profile_text_label(profile, LABEL_PROCESS_NAME, name)};
    struct claims claims = claims_make(reader->graph, reader->scanner->layout);
    naming_add_samples(&claims, reader->scanner, target->process, labels, G_N_ELEMENTS(labels), profile);
    claims_clear(&claims);
    add_figures(reader, pid, profile);
    return profile;
}

static struct profile *read_graph(struct reader *reader, const struct heap_target *target, const char *name)
{
    collector_start(reader);
    sweep_heap(reader);
    pages_list(reader);
    trace_heap(reader);
    if (!reader_may_go_on(reader))
        return NULL;
    struct profile *profile = make_profile(reader, target, name);
    collector_finish(reader);
    return profile;
}

/* NULL without an error if the heap was compacted. */
static struct profile *attempt(const struct heap_target *target, const char *name, struct read_budget *budget,
                               GError **error)
{
    budget->work_left = WORK_A_BYTE * target->size_bytes;
    g_autoptr(Graph) graph = graph_new(target->build.layout.page_alignment, budget);
    g_autoptr(Walk) walk = walker_new(&target->build, target->bias, target->memory);
    struct reader reader = {
        .graph = graph,
        .scanner = scanner_new(target, graph),
        .walk = walk,
        .is_running = target->process != NULL,
        .waiting = VECTOR_OF(uint32_t, budget),
        .witnesses = VECTOR_OF(struct witnessed, budget),
    };
    g_autoptr(Profile) profile = read_graph(&reader, target, name);
    bool compacted = collector_has_compacted(&reader);
    scanner_free(reader.scanner);
    vector_clear(&reader.waiting);
    vector_clear(&reader.witnesses);
    if (reader.gone || !walk_open(walk) || is_exiting(walk))
        fail_as(error, ERROR_GONE, "it exited or started another program during the read");
    else if (!read_budget_check(budget, error) || compacted)
        return NULL;
    else if (profile_sample_count(profile) == 0)
        fail(error, "no live object was found, so its heap is corrupt or its collector is not Ruby's own");
    else
        return g_steal_pointer(&profile);
    return NULL;
}

struct profile *holders_read(const struct heap_target *target, const char *name, struct read_budget *budget,
                             GError **error)
{
    if (!pages_are_known(&target->build.layout)) {
        fail(error, "its layout does not describe the heap; make it again with this release's `rbprof-bpf layout`");
        return NULL;
    }
    for (uint32_t count = 0; count < ATTEMPTS; count++) {
        g_autoptr(GError) problem = NULL;
        struct profile *profile = attempt(target, name, budget, &problem);
        if (problem)
            g_propagate_error(error, g_steal_pointer(&problem));
        else if (!profile)
            continue;
        return profile;
    }
    fail(error, "it was compacted during each of %d reads; try again when it compacts less often", ATTEMPTS);
    return NULL;
}

struct profile *holders_of_process(struct ruby_process *process, const char *name, struct read_budget *budget,
                                   GError **error)
{
    const struct ruby_binary *binary = ruby_process_binary(process);
    pid_t pid = ruby_process_pid(process);
    bool supported = binary->version.major > 2 || binary->version.minor >= 7 ||
                     fail(error, "it runs Ruby %s, and this needs 2.7 or later", binary->release);
    const char *refusal = binary->losses[FEATURE_HOLDERS];
    supported = supported && (!refusal || fail(error, "%s", refusal));
    g_autoptr(Memory) memory = supported ? memory_open(pid, error) : NULL;
    struct profile *profile = NULL;
    if (memory) {
        struct heap_target target = heap_target_of(process, memory);
        profile = holders_read(&target, name, budget, error);
    }
    if (!profile)
        g_prefix_error(error, "cannot read the heap of process %d: ", pid);
    return profile;
}
