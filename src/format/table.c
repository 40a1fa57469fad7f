#include "format/table.h"

#include "format/format.h"
#include "format/source.h"
#include "profile/comments.h"
#include "profile/transform/groups.h"
#include "util/text.h"

enum {
    DEFAULT_METHODS = 25,
    DEFAULT_LINES = 20,
    ROWS_PER_GROUP = 5,
    DEFAULT_GROUPS = 30,
    MARGIN_COLUMNS = 8,
};

void table_add_line(GString *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_for_terminal(line);
    g_string_append_printf(table, "%s\n", safe);
}

static void add_column(GString *table, const struct ranker *ranker, const struct estimate_text *text)
{
    g_string_append_printf(table, "%10s ", text->amount);
    if (ranker_whole(ranker)->sampling == SAMPLING_KNOWN)
        g_string_append_printf(table, "%s%*s", text->margin,
                               (int)MAX(MARGIN_COLUMNS - g_utf8_strlen(text->margin, -1), 0), "");
    g_string_append_printf(table, "%6s ", text->share);
}

void table_add_value(GString *table, const struct ranker *ranker, struct sampled_sum part)
{
    struct estimate_text text = estimate_text(part, ranker_whole(ranker)->sum, ranker_whole(ranker)->unit);
    add_column(table, ranker, &text);
}

void table_add_title(GString *table, const struct ranker *ranker, const char *title)
{
    struct estimate_text text = {0};
    g_strlcpy(text.amount, title, sizeof(text.amount));
    add_column(table, ranker, &text);
}

static void add_name(GString *table, const char *name, struct wait_sum waits)
{
    g_autofree char *phrase = waits_phrase(waits);
    if (phrase)
        table_add_line(table, " %s  (%s)", name, phrase);
    else
        table_add_line(table, " %s", name);
}

void table_add_ranked(GString *table, const struct ranker *ranker, const struct ranked_method *ranked, const char *name)
{
    table_add_value(table, ranker, ranked->self);
    table_add_value(table, ranker, ranked->total);
    add_name(table, name, ranked->waits);
}

void table_add_heading(GString *table, const struct view *view, const struct ranker *ranker)
{
    g_autoptr(GString) others = g_string_new(NULL);
    for (uint32_t type = 0; type < profile_types(view->profile)->len; type++)
        if (type != view->type && !type_is_variance(profile_type_name(view->profile, type)))
            g_string_append_printf(others, "%s%s",
                                   others->len ? ", " : "; other types: ", profile_type_name(view->profile, type));
    g_autofree char *total = estimate_phrase(ranker_whole(ranker)->total, ranker_whole(ranker)->unit);
    char duration[AMOUNT_BYTES];
    int64_t duration_ns = profile_get_header(view->profile)->duration_ns;
    table_add_line(table, "%s: %s%s%s%s", profile_type_name(view->profile, view->type), total,
                   duration_ns ? " in " : "",
                   duration_ns ? amount_text((double)duration_ns, "nanoseconds", duration) : "", others->str);
    g_autofree char *filter = profile_filter_note(view->profile);
    if (filter)
        table_add_line(table, "%s", filter);
}

/* With its source below it. */
static void add_line_row(GString *table, const struct view *view, const struct ranker *ranker,
                         const struct ranked_method *line)
{
    g_autofree char *place =
        line->line ? g_strdup_printf("%s:%d%s%s", line->file, line->line, line->name[0] ? " in " : "", line->name)
                   : NULL;
    table_add_ranked(table, ranker, line, place ? place : line->label);
    g_autofree char *text = source_line(line->file, line->line, view->source_folder);
    if (!text || !text[0])
        return;
    table_add_title(table, ranker, "");
    table_add_title(table, ranker, "");
    table_add_line(table, "   | %s", text);
}

/* For the samples whose numbers are given, or with NULL for all. Gives how many rows are left out. */
static guint add_rows(GString *table, const struct view *view, struct ranker *ranker, bool of_lines,
                      const GArray *samples, guint most)
{
    g_autoptr(GArray) ranking = ranker_rank(ranker, samples, (struct ranking_order){of_lines, view->by_total});
    table_add_title(table, ranker, "self");
    table_add_title(table, ranker, "total");
    table_add_line(table, " %s", of_lines ? "line" : "method");
    guint shown = MIN(ranking->len, most);
    for (guint index = 0; index < shown; index++) {
        const struct ranked_method *row = &g_array_index(ranking, struct ranked_method, index);
        if (of_lines)
            add_line_row(table, view, ranker, row);
        else
            table_add_ranked(table, ranker, row, row->label);
    }
    return ranking->len - shown;
}

void table_add_left_out(GString *table, guint count)
{
    if (count > 0)
        table_add_line(table, "and %u more; see --limit", count);
}

static void add_groups(GString *table, const struct view *view, struct ranker *ranker, bool of_lines)
{
    g_autoptr(GArray) groups = groups_of(view->profile, view->group_by, view->type);
    guint shown = MIN(groups->len, view->rows ? view->rows : DEFAULT_GROUPS);
    table_add_line(table, "%s", "");
    table_add_title(table, ranker, "total");
    table_add_line(table, " %s", view->group_by);
    for (guint index = 0; index < shown; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_value(table, ranker, ranker_sum(ranker, group->samples));
        add_name(table, group->name, ranker_waits(ranker, group->samples));
    }
    table_add_left_out(table, groups->len - shown);

    for (guint index = 0; index < MIN(shown, DEFAULT_GROUPS); index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_line(table, "%s", "");
        table_add_line(table, "%s: %s", view->group_by, group->name);
        add_rows(table, view, ranker, of_lines, group->samples, ROWS_PER_GROUP);
    }
}

static GBytes *encode(const struct view *view, bool of_lines, uint32_t default_rows)
{
    GString *table = g_string_new(NULL);
    g_autoptr(Ranker) ranker = ranker_new(view->profile, view->type);
    table_add_heading(table, view, ranker);
    if (view->group_by)
        add_groups(table, view, ranker, of_lines);
    else
        table_add_left_out(table,
                           add_rows(table, view, ranker, of_lines, NULL, view->rows ? view->rows : default_rows));
    return g_string_free_to_bytes(table);
}

GBytes *top_encode(const struct view *view)
{
    return encode(view, false, DEFAULT_METHODS);
}

GBytes *lines_encode(const struct view *view)
{
    return encode(view, true, DEFAULT_LINES);
}
