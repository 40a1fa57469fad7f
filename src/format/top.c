/* The table of methods, with what each costs itself and with all that it calls. */
#include "format/table.h"
#include "profile/analysis/ranking.h"

enum {
    USUAL_ROWS = 25
};

static void add_method(GString *table, const struct view *view, const struct table_basis *basis,
                       const struct ranked_method *method)
{
    (void)view;
    table_add_ranked(table, basis, method, method->label);
}

GBytes *top_encode(const struct view *view)
{
    return table_encode(view, &(struct table_kind){"method", USUAL_ROWS, ranker_methods, add_method});
}
