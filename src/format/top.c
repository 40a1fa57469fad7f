/* The table of methods, with what each costs itself and with all that it calls. */
#include "format/table.h"
#include "profile/ranking.h"

enum {
    USUAL_ROWS = 25
};

static void add_method(GString *table, const struct view *view, const struct ranked_method *method, int64_t whole)
{
    table_add_ranked(table, method, profile_type_unit(view->profile, view->type), whole, method->name);
}

GBytes *top_encode(const struct view *view)
{
    return table_encode(view, &(struct table_kind){"method", USUAL_ROWS, profile_rank_methods, add_method});
}
