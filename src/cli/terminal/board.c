#include "cli/terminal/board.h"

#include "format/table.h"
#include "profile/labels.h"
#include "profile/transform/groups.h"
#include "profile/transform/merge.h"
#include "util/clock.h"
#include "util/text.h"

#include <inttypes.h>

enum {
    TITLE_BYTES = 32
};

static void forget(struct board *board, guint kept)
{
    while (board->recent.length > kept)
        profile_free(g_queue_pop_head(&board->recent));
}

void board_clear(struct board *board)
{
    forget(board, 0);
    g_clear_pointer(&board->shown, profile_free);
}

/* Profiles of one recording have the same types, so they always merge. */
static struct profile *merged(const GList *profiles, struct filter *filter)
{
    g_autoptr(Merger) merger = merger_new();
    for (; profiles; profiles = profiles->next)
        merger_add(merger, profiles->data, filter, FULL_COVERAGE, NULL);
    return merger_finish(merger);
}

static void show_recent(struct board *board)
{
    if (board->paused || board->recent.length == 0)
        return;
    profile_free(board->shown);
    board->shown = merged(board->recent.head, NULL);
}

void board_add(struct board *board, struct profile *profile)
{
    g_queue_push_tail(&board->recent, profile);
    forget(board, BOARD_PROFILES);
    show_recent(board);
}

static void step_type(struct board *board, bool back)
{
    uint32_t types = profile_types(board->shown)->len;
    do
        board->type = (board->type + (back ? types - 1 : 1)) % types;
    while (!sampling_type_is_shown(profile_type_name(board->shown, board->type)));
}

void board_press(struct board *board, int key)
{
    if (board->shown && (key == 't' || key == '\t' || key == 'T'))
        step_type(board, key == 'T');
    board->by_total ^= key == 's';
    board->by_process ^= key == 'v';
    board->hide_idle ^= key == 'i';
    board->paused ^= key == 'p' || key == ' ';
    if (key == 'r')
        forget(board, 1);
    if (key != 'p' && key != ' ')
        board->first_row = 0;
    show_recent(board);
}

void board_scroll(struct board *board, int rows)
{
    board->first_row = (uint32_t)CLAMP((int64_t)board->first_row + rows, 0, INT32_MAX);
}

/* Keeps the view on the rows that there are, and gives the end of those that fit. */
static guint last_row(struct board *board, guint count, uint32_t rows)
{
    board->first_row = MIN(board->first_row, count - MIN(count, rows));
    return MIN(count, board->first_row + rows);
}

static void add_methods(GString *text, struct board *board, struct ranker *ranker, uint32_t rows)
{
    g_autoptr(GArray) ranking = ranker_rank(ranker, NULL, (struct ranking_order){.by_total = board->by_total});
    table_add_title(text, ranker, board->by_total ? "self" : "*self");
    table_add_title(text, ranker, board->by_total ? "*total" : "total");
    table_add_line(text, " %s", "method");
    guint end = last_row(board, ranking->len, rows);
    for (guint index = board->first_row; index < end; index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        table_add_ranked(text, ranker, method, method->label);
    }
}

static gint compare_pids(gconstpointer left, gconstpointer right)
{
    gint64 a = g_ascii_strtoll(((const struct group *)left)->name, NULL, 10);
    gint64 b = g_ascii_strtoll(((const struct group *)right)->name, NULL, 10);
    return (a > b) - (a < b);
}

static void add_processes(GString *text, struct board *board, const struct profile *profile, struct ranker *ranker,
                          uint32_t rows)
{
    g_autoptr(GArray) groups = groups_of(profile, LABEL_PID, board->type);
    if (board->by_total)
        g_array_sort(groups, compare_pids);
    table_add_title(text, ranker, board->by_total ? "total" : "*total");
    table_add_line(text, "%8s  %-*s  %s", board->by_total ? "*pid" : "pid", TITLE_BYTES, "process", "hottest method");
    guint end = last_row(board, groups->len, rows);
    for (guint index = board->first_row; index < end; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        struct sample latest =
            profile_sample(profile, g_array_index(group->samples, uint32_t, group->samples->len - 1));
        const struct label *title = profile_find_label(profile, &latest, LABEL_PROCESS_NAME);
        g_autofree char *name = title ? g_strndup(profile_string(profile, title->text), TITLE_BYTES) : g_strdup("");
        g_autoptr(GArray) ranking = ranker_rank(ranker, group->samples, (struct ranking_order){0});
        table_add_value(text, ranker, ranker_sum(ranker, group->samples));
        table_add_line(text, "%8s  %-*s  %s", group->name, TITLE_BYTES, name,
                       ranking->len ? g_array_index(ranking, struct ranked_method, 0).label : "");
    }
}

static void add_status(GString *text, const struct board *board, const struct stats *stats)
{
    const struct refusal *refusal = stats->refusals->len ? stats->refusals->pdata[stats->refusals->len - 1] : NULL;
    g_autofree char *refused =
        refusal ? g_strdup_printf("; process %u is not profiled: %s", refusal->first_pid, refusal->reason)
                : g_strdup("");
    table_add_line(text, "%s%.0fs, %u process%s, %" PRIu64 " samples, %" PRIu64 " lost%s%s",
                   board->paused ? "PAUSED  " : "", seconds_in(stats->duration_ns), stats->processes,
                   plural(stats->processes, "es"), stats->counts.samples + stats->counts.allocation_samples,
                   stats_lost_samples(stats), stats->governed_processes ? ", slowed by the governor" : "", refused);
}

static struct profile *without_idle(struct profile *profile)
{
    struct filter *filter = filter_new();
    struct idleness *idleness = idleness_new();
    idleness_add(idleness, profile);
    filter_drop_idle(filter, idleness);
    struct profile *busy = merged(&(GList){.data = profile}, filter);
    filter_free(filter);
    return busy;
}

GString *board_text(struct board *board, const struct stats *stats, uint32_t rows)
{
    GString *text = g_string_new(NULL);
    add_status(text, board, stats);
    if (!board->shown)
        return g_string_append(text, "Waiting for the first samples\n");

    g_autoptr(Profile) busy = board->hide_idle ? without_idle(board->shown) : NULL;
    const struct profile *profile = busy ? busy : board->shown;
    const char *type = profile_type_name(profile, board->type);
    g_autoptr(Ranker) ranker = ranker_new(profile, board->type);
    const struct ranked_whole *whole = ranker_whole(ranker);
    g_autofree char *total = estimate_phrase(busy ? whole->sum : whole->total, whole->unit);
    if (g_str_has_prefix(type, HEAP_TYPES_PREFIX))
        table_add_line(text, "%s: %s after the last GC", type, total);
    else
        table_add_line(text, "%s: %s in the last %.1fs%s", type, total,
                       seconds_in((uint64_t)profile_get_header(profile)->duration_ns),
                       busy ? ", without idle threads" : "");
    if (board->by_process)
        add_processes(text, board, profile, ranker, rows);
    else
        add_methods(text, board, ranker, rows);
    return text;
}
