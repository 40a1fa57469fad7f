/* The table of lines, each beside its source. */
#include "format/source.h"
#include "format/table.h"
#include "profile/analysis/ranking.h"

enum {
    USUAL_ROWS = 20
};

static void add_line(GString *table, const struct view *view, const struct table_basis *basis,
                     const struct ranked_method *line)
{
    g_autofree char *place =
        line->line ? g_strdup_printf("%s:%d%s%s", line->file, line->line, line->name[0] ? " in " : "", line->name)
                   : NULL;
    table_add_ranked(table, basis, line, place ? place : line->label);
    g_autofree char *text = source_line(line->file, line->line, view->source_folder);
    if (!text || !text[0])
        return;
    table_add_title(table, basis, "");
    table_add_title(table, basis, "");
    table_add_line(table, "   | %s", text);
}

GBytes *lines_encode(const struct view *view)
{
    return table_encode(view, &(struct table_kind){"line", USUAL_ROWS, ranker_lines, add_line});
}
