/* The table of lines, each beside its source. */
#include "format/source.h"
#include "format/table.h"
#include "profile/ranking.h"

enum {
    USUAL_ROWS = 20
};

static void add_line(GString *table, const struct view *view, const struct ranked_method *line, int64_t whole)
{
    g_autofree char *place = line->line ? g_strdup_printf("%s:%d in %s", line->file, line->line, line->name) : NULL;
    table_add_ranked(table, line, profile_type_unit(view->profile, view->type), whole, place ? place : line->name);
    g_autofree char *text = source_line(line->file, line->line, view->source_folder);
    if (text && text[0])
        table_add_line(table, "%39s| %s", "", text);
}

GBytes *lines_encode(const struct view *view)
{
    return table_encode(view, &(struct table_kind){"line", USUAL_ROWS, profile_rank_lines, add_line});
}
