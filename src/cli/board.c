#include "cli/board.h"

#include "format/table.h"
#include "profile/groups.h"
#include "profile/labels.h"
#include "profile/merge.h"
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
static struct profile *merged(const GList *profiles, const struct filter *filter)
{
    g_autoptr(Merger) merger = merger_new();
    for (; profiles; profiles = profiles->next)
        merger_add(merger, profiles->data, filter, NULL);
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

void board_press(struct board *board, int key)
{
    uint32_t types = board->shown ? profile_types(board->shown)->len : 1;
    if (key == 't' || key == '\t' || key == 'T')
        board->type = (board->type + (key == 'T' ? types - 1 : 1)) % types;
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

static void add_methods(GString *text, struct board *board, const struct profile *profile, uint32_t rows)
{
    g_autoptr(GArray) ranking = profile_rank_methods(profile, board->type, NULL);
    if (board->by_total)
        g_array_sort(ranking, ranked_method_compare_totals);
    table_add_line(text, "%10s %6s %10s %6s  %s", board->by_total ? "self" : "*self", "",
                   board->by_total ? "*total" : "total", "", "method");
    int64_t whole = profile_total(profile, board->type);
    guint end = last_row(board, ranking->len, rows);
    for (guint index = board->first_row; index < end; index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        table_add_ranked(text, method, profile_type_unit(profile, board->type), whole, method->name);
    }
}

static gint compare_pids(gconstpointer left, gconstpointer right)
{
    gint64 a = g_ascii_strtoll(((const struct group *)left)->name, NULL, 10);
    gint64 b = g_ascii_strtoll(((const struct group *)right)->name, NULL, 10);
    return (a > b) - (a < b);
}

static void add_processes(GString *text, struct board *board, const struct profile *profile, uint32_t rows)
{
    g_autoptr(GArray) groups = groups_of(profile, LABEL_PID, board->type);
    if (board->by_total)
        g_array_sort(groups, compare_pids);
    table_add_line(text, "%10s %6s %8s  %-*s  %s", board->by_total ? "total" : "*total", "",
                   board->by_total ? "*pid" : "pid", TITLE_BYTES, "process", "hottest method");
    int64_t whole = profile_total(profile, board->type);
    guint end = last_row(board, groups->len, rows);
    for (guint index = board->first_row; index < end; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        struct sample latest =
            profile_sample(profile, g_array_index(group->samples, uint32_t, group->samples->len - 1));
        const struct label *title = profile_find_label(profile, &latest, LABEL_PROCESS_NAME);
        g_autofree char *name = title ? g_strndup(profile_string(profile, title->text), TITLE_BYTES) : g_strdup("");
        g_autoptr(GArray) ranking = profile_rank_methods(profile, board->type, group->samples);
        char amount[AMOUNT_BYTES];
        table_add_line(text, "%10s %5.1f%% %8s  %-*s  %s",
                       amount_text((double)group->total, profile_type_unit(profile, board->type), amount),
                       percent_of(group->total, whole), group->name, TITLE_BYTES, name,
                       ranking->len ? g_array_index(ranking, struct ranked_method, 0).name : "");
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
    filter_drop_idle(filter);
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
    char total[AMOUNT_BYTES];
    amount_text((double)profile_total(profile, board->type), profile_type_unit(profile, board->type), total);
    if (g_str_has_prefix(type, HEAP_TYPES_PREFIX))
        table_add_line(text, "%s: %s after the last GC", type, total);
    else
        table_add_line(text, "%s: %s in the last %.1fs%s", type, total,
                       seconds_in((uint64_t)profile_get_header(profile)->duration_ns),
                       busy ? ", without idle threads" : "");
    (board->by_process ? add_processes : add_methods)(text, board, profile, rows);
    return text;
}
