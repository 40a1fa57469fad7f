#include "cli/terminal/board.h"

#include "format/callers.h"
#include "format/table.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/transform/groups.h"
#include "profile/transform/merge.h"
#include "util/clock.h"
#include "util/text.h"

#include <inttypes.h>

enum {
    TITLE_BYTES = 32,
    ESCAPE = 0x1b,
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
    hiding_clear(&board->hiding);
    g_clear_pointer(&board->callers, g_free);
    if (board->asking)
        g_string_free(board->typed, TRUE);
    g_clear_error(&board->refusal);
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
    while (type_is_variance(profile_type_name(board->shown, board->type)));
}

/* An empty text undoes the key. */
static void take_text(struct board *board, const char *text)
{
    if (board->asking == 'c') {
        g_free(board->callers);
        board->callers = text[0] ? g_strdup(text) : NULL;
    } else if (text[0]) {
        hiding_add_pattern(&board->hiding, text, &board->refusal);
    } else {
        hiding_clear(&board->hiding);
    }
}

static void type_key(struct board *board, int key)
{
    GString *typed = board->typed;
    if (key == '\n' || key == ESCAPE) {
        if (key == '\n')
            take_text(board, typed->str);
        g_string_free(typed, TRUE);
        board->asking = 0;
        board->first_row = 0;
    } else if (key == '\b') {
        const char *last = g_utf8_find_prev_char(typed->str, typed->str + typed->len);
        g_string_truncate(typed, last ? (gsize)(last - typed->str) : 0);
    } else if (key >= ' ' && key <= UCHAR_MAX) {
        g_string_append_c(typed, (char)key);
    }
}

char *board_footer(const struct board *board)
{
    if (!board->asking)
        return text_for_terminal(board->refusal ? board->refusal->message : BOARD_KEYS);
    g_autofree char *typed = text_from_bytes(board->typed->str, board->typed->len);
    g_autofree char *safe = text_for_terminal(typed);
    return g_strdup_printf(
        "%s: %s", board->asking == 'c' ? "callers of (empty for all methods)" : "hide regexp (empty for none)", safe);
}

void board_press(struct board *board, int key)
{
    g_clear_error(&board->refusal);
    if (board->asking) {
        type_key(board, key);
        return;
    }
    if (key == 'h' || key == 'c') {
        board->asking = key;
        board->typed = g_string_new(NULL);
    }
    if (key == 'v')
        g_clear_pointer(&board->callers, g_free);
    board->hiding.app_only ^= key == 'a';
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

static void add_callers(GString *text, struct board *board, struct ranker *ranker, uint32_t rows)
{
    g_auto(Calls) calls = {0};
    g_autoptr(GError) error = NULL;
    if (!calls_find(&calls, ranker, board->callers, &error)) {
        table_add_line(text, "%s", error->message);
        return;
    }
    g_autoptr(GString) tables = g_string_new(NULL);
    callers_add_tables(tables, ranker, &calls, G_MAXUINT);
    g_auto(GStrv) lines = g_strsplit(tables->str, "\n", -1);
    g_string_append_printf(text, "%s\n", lines[0]);
    guint end = last_row(board, g_strv_length(lines) - 2, rows); /* without the titles, and the empty last */
    for (guint index = board->first_row; index < end; index++)
        g_string_append_printf(text, "%s\n", lines[index + 1]);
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
    g_autoptr(Profile) thinned = hiding_is_on(&board->hiding) ? hiding_apply(&board->hiding, profile) : NULL;
    profile = thinned ? thinned : profile;
    g_autofree char *note = profile_filter_note(profile);
    const char *type = profile_type_name(profile, board->type);
    g_autoptr(Ranker) ranker = ranker_new(profile, board->type);
    const struct ranked_whole *whole = ranker_whole(ranker);
    g_autofree char *total = estimate_phrase(busy ? whole->sum : whole->total, whole->unit);
    if (g_str_has_prefix(type, HEAP_TYPES_PREFIX))
        table_add_line(text, "%s: %s after the last GC%s%s", type, total, note ? "; " : "", note ? note : "");
    else if (strcmp(type, TYPE_RSS_GROWTH) == 0)
        table_add_line(text, "%s: %s since the start%s%s", type, total, note ? "; " : "", note ? note : "");
    else
        table_add_line(text, "%s: %s in the last %.1fs%s%s%s", type, total,
                       seconds_in((uint64_t)profile_get_header(profile)->duration_ns),
                       busy ? ", without idle threads" : "", note ? "; " : "", note ? note : "");
    if (board->callers)
        add_callers(text, board, ranker, rows);
    else if (board->by_process)
        add_processes(text, board, profile, ranker, rows);
    else
        add_methods(text, board, ranker, rows);
    return text;
}
