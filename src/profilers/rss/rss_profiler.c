#include "profilers/rss/rss_profiler.h"

#include "proc/maps.h"
#include "proc/procfs.h"
#include "profilers/rss/page_table.h"
#include "shared/sampling/backoff.h"
#include "util/os/files.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define SHORTEST_GAP_NS (20 * MILLISECOND_NS) /* between checks; it grows with the process's age */
#define CHECKS_SHARE 0.1                      /* of the overhead target, for checks of every region */
#define UNGOVERNED_SHARE 0.02                 /* of a core, likewise */
#define MOST_OLD_BYTES (UINT64_C(64) << 30)   /* of one mapping: a larger one is a reservation, and slow to read */

enum {
    MAX_MAPS_BYTES = 16 * 1024 * 1024,
    /* Growth that no stack has is taken for the sampling's error, up to the larger of these. */
    SLACK_BYTES = 1024 * 1024,
    SLACK_STANDARD_ERRORS = 2,
};

struct rss_process {
    struct profiled_process *profiled;
    struct page_table *table;
    bool entered;        /* in this period */
    bool may_have_freed; /* since every region was last checked */
    bool has_run;        /* since the last look at its RSS */
    uint64_t next_check_ns;
    uint64_t next_full_check_ns;

    /* The kernel's count of its anonymous pages. */
    int64_t first_pages;
    int64_t checked_pages;
    int64_t latest_pages; /* at its last fault or check */
};

static pid_t pid_of(const struct rss_process *own)
{
    return (pid_t)own->profiled->tracked->image.pid;
}

static int64_t anonymous_pages(pid_t pid)
{
    struct procfs_numbers statm = procfs_numbers(pid, "statm", "");
    return statm.at[1] - statm.at[2];
}

static bool read_pages(void *pagemap, uint64_t first_page, size_t count, uint8_t *backings)
{
    return pagemap_read(*(int *)pagemap, first_page, count, backings);
}

static void add_old_pages(struct rss_process *own)
{
    g_auto(descriptor) pagemap = pagemap_open(pid_of(own));
    g_autoptr(GString) maps = procfs_read(pid_of(own), "maps", MAX_MAPS_BYTES);
    g_auto(GStrv) lines = g_strsplit(maps ? maps->str : "", "\n", -1);
    uint64_t page_bytes = (uint64_t)getpagesize();
    for (char **line = lines; *line; line++) {
        struct mapping mapping;
        if (strstr(*line, " rw-p ") && mapping_parse(*line, &mapping) && mapping.end - mapping.start <= MOST_OLD_BYTES)
            page_table_add_old(own->table, mapping.start / page_bytes, (mapping.end - mapping.start) / page_bytes,
                               read_pages, &pagemap);
    }
}

static void *add_process(void *self, struct profiled_process *process)
{
    const struct profiler_context *context = self;
    const struct tracked_process *tracked = process->tracked;
    struct process_status status;
    bool forked_earlier = !tracked->forked && procfs_status((pid_t)tracked->image.pid, &status) && status.forked;
    struct page_table_options options = {
        .salt = loader_page_salt(context->loader),
        .forked = tracked->forked || forked_earlier,
        .numa_faults = pagemap_has_numa_faults(),
    };
    struct rss_process *own = g_new(struct rss_process, 1);
    *own = (struct rss_process){process, .table = page_table_new(&options)};
    if (forked_earlier || (options.numa_faults && !tracked->forked))
        add_old_pages(own);
    /* A fork's count is taken at its first fault, since it may have grown or ended by now. */
    if (!tracked->forked)
        own->first_pages = own->checked_pages = own->latest_pages = anonymous_pages(pid_of(own));
    return own;
}

static void remove_process(void *state)
{
    page_table_free(((struct rss_process *)state)->table);
    g_free(state);
}

static void take_record(void *state, struct record_event *event)
{
    struct rss_process *own = state;
    if (event->header->kind == RECORD_MOVE)
        page_table_move(own->table, (const struct move_record *)event->header);
    if (event->header->kind != RECORD_FAULT)
        return;
    page_table_fault(own->table, &event->sample->fault, event->stack->row);
    own->latest_pages = event->sample->fault.anonymous_pages;
    if (own->first_pages == 0)
        own->first_pages = own->checked_pages = own->latest_pages;
    if (event->sample->fault.flags & FAULT_ON_NEW_RANGE)
        own->latest_pages += event->sample->fault.range_pages;
    own->may_have_freed = true;
    own->profiled->costs.fault_ns += event->sample->cost_ns;
    own->profiled->context->stats->counts.fault_samples++;
}

/* False if the program has ended. The pid is known to be its own only once the page map is open. */
static bool check(struct rss_process *own, int64_t pages, bool every_region)
{
    const struct profiler_context *context = own->profiled->context;
    g_auto(descriptor) pagemap = pagemap_open(pid_of(own));
    struct process_entry entry;
    if (pagemap < 0 || !loader_get_image(context->loader, &own->profiled->tracked->image, &entry) ||
        !page_table_check(own->table, every_region, entry.notes.forks, read_pages, &pagemap))
        return false;
    own->checked_pages = own->latest_pages = pages;
    own->may_have_freed &= !every_region;
    return true;
}

/* Nothing can be read of a process that has ended, so it is checked as it goes. */
static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct rss_process *own = state;
    own->has_run |= !own->profiled->is_idle;
    if (!own->has_run && !own->may_have_freed && !page_table_has_news(own->table))
        return NEVER_NS;
    if (now_ns >= own->next_check_ns) {
        own->has_run = false;
        own->next_check_ns = MAX(backoff_until(own->profiled->tracked->image.born_ns, now_ns, DRAIN_INTERVAL_NS / 2),
                                 now_ns + SHORTEST_GAP_NS);
        int64_t pages = page_table_is_empty(own->table) ? own->checked_pages : anonymous_pages(pid_of(own));
        own->may_have_freed |= pages < own->checked_pages;
        if (own->may_have_freed && now_ns >= own->next_full_check_ns) {
            uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            check(own, pages, true);
            double share =
                own->profiled->limits->target > 0 ? own->profiled->limits->target * CHECKS_SHARE : UNGOVERNED_SHARE;
            own->next_full_check_ns =
                now_ns + (uint64_t)((double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns) / share);
        } else if (page_table_has_news(own->table) || pages > own->checked_pages) {
            check(own, pages, false);
        }
    }
    /* An older process makes do with the recorder's own rounds. */
    return own->next_check_ns - now_ns < DRAIN_INTERVAL_NS / 4 ? own->next_check_ns : NEVER_NS;
}

/* What the process has gained by the kernel's count, beyond the pages that surely have stacks. */
static double missing_pages(const struct rss_process *own, const GArray *held, double *doubtful)
{
    double missing = (double)(own->latest_pages - own->first_pages), variance = 0;
    *doubtful = 0;
    for (guint index = 0; index < held->len; index++) {
        const struct held_page *page = &g_array_index(held, struct held_page, index);
        if (page->doubtful) {
            *doubtful += (double)page->pages;
        } else if (!page->copied) {
            missing -= (double)page->pages;
            variance += page->variance;
        }
    }
    return missing > fmax((double)SLACK_BYTES / getpagesize(), SLACK_STANDARD_ERRORS * sqrt(variance)) ? missing : 0;
}

static void enter_stackless(const struct rss_process *own, uint64_t bytes)
{
    const struct profiler_context *context = own->profiled->context;
    const struct tracked_process *tracked = own->profiled->tracked;
    row_id row = symbolize_placeholder(context->symbolizer, tracked, 0, PLACEHOLDER_STACKLESS_PAGES);
    builder_add_value(context->builder, builder_page_row(context->builder, row, process_label_of(tracked), false),
                      VALUE_RSS_GROWTH, bytes);
    context->stats->open_growth.stackless_bytes += bytes;
}

/* Doubtful pages count only as far as pages are missing. */
static void enter_pages(const struct rss_process *own)
{
    const struct profiler_context *context = own->profiled->context;
    uint64_t page_bytes = (uint64_t)getpagesize();
    struct resident_growth *growth = &context->stats->open_growth;
    growth->counted_bytes += (own->latest_pages - own->first_pages) * (int64_t)page_bytes;
    g_autoptr(GArray) held = page_table_held(own->table);
    double doubtful, missing = missing_pages(own, held, &doubtful);
    if (missing > doubtful)
        enter_stackless(own, (uint64_t)(missing - doubtful) * page_bytes);
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    for (guint index = 0; index < held->len; index++) {
        const struct held_page *page = &g_array_index(held, struct held_page, index);
        double share = page->doubtful ? fmin(missing / doubtful, 1) : 1;
        uint64_t bytes = (uint64_t)(share * (double)(page->pages * page_bytes));
        if (bytes == 0)
            continue;
        gpointer key = GSIZE_TO_POINTER((uint64_t)page->row << 1 | page->copied);
        gpointer row;
        if (!g_hash_table_lookup_extended(rows, key, NULL, &row)) {
            row = GUINT_TO_POINTER(
                builder_page_row(context->builder, page->row, process_label_of(own->profiled->tracked), page->copied));
            g_hash_table_insert(rows, key, row);
        }
        double variance = page->variance * (double)(page_bytes * page_bytes);
        builder_add_value(context->builder, GPOINTER_TO_UINT(row), VALUE_RSS_GROWTH, bytes);
        builder_add_variance(context->builder, GPOINTER_TO_UINT(row), VALUE_RSS_GROWTH, VARIANCE_OWN, variance);
        *(page->copied ? &growth->copied_bytes : &growth->new_bytes) += bytes;
    }
}

static void flush(void *state, G_GNUC_UNUSED uint64_t now_ns)
{
    struct rss_process *own = state;
    if (own->entered || own->first_pages == 0)
        return;
    own->entered = true;
    if (!check(own, anonymous_pages(pid_of(own)), true))
        page_table_assume(own->table, own->latest_pages - own->checked_pages);
    enter_pages(own);
}

static void close_period(void *self, G_GNUC_UNUSED uint64_t now_ns)
{
    struct stats *stats = ((const struct profiler_context *)self)->stats;
    stats->growth = stats->open_growth;
    stats->open_growth = (struct resident_growth){0};
}

struct carrier {
    struct profile_builder *builder;
    const struct profile *earlier;
    GHashTable *rows; /* the earlier number → the new one */
};

static row_id carry_row(void *context, row_id earlier)
{
    struct carrier *carrier = context;
    gpointer row;
    if (!g_hash_table_lookup_extended(carrier->rows, GUINT_TO_POINTER(earlier), NULL, &row)) {
        row = GUINT_TO_POINTER(builder_copy_untraced_row(carrier->builder, carrier->earlier, earlier));
        g_hash_table_insert(carrier->rows, GUINT_TO_POINTER(earlier), row);
    }
    return GPOINTER_TO_UINT(row);
}

static void carry(void *state, const struct profile *earlier)
{
    struct rss_process *own = state;
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    page_table_map_rows(own->table, carry_row, &(struct carrier){own->profiled->context->builder, earlier, rows});
    own->entered = false;
}

const struct profiler RSS_PROFILER = {
    .close_period = close_period,
    .add_process = add_process,
    .take_record = take_record,
    .tick_process = tick_process,
    .flush = flush,
    .carry = carry,
    .remove_process = remove_process,
};
