#include "format/callers.h"

#include "format/table.h"

enum {
    DEFAULT_CALLS = 20
};

static void add_calls(GString *table, const struct ranker *ranker, const char *title, const GArray *calls, guint rows)
{
    table_add_line(table, "%s", "");
    table_add_title(table, ranker, "total");
    table_add_line(table, " %s%s", title, calls->len ? "" : ": none");
    guint shown = MIN(calls->len, rows);
    for (guint index = 0; index < shown; index++) {
        const struct call *call = &g_array_index(calls, struct call, index);
        table_add_value(table, ranker, call->total);
        if (call->line)
            table_add_line(table, " %s at %s:%d", call->function->label, call->file, call->line);
        else
            table_add_line(table, " %s", call->function->label);
    }
    table_add_left_out(table, calls->len - shown);
}

void callers_add_tables(GString *table, const struct ranker *ranker, const struct calls *calls, guint rows)
{
    table_add_title(table, ranker, "self");
    table_add_title(table, ranker, "total");
    table_add_line(table, " %s", "method");
    guint shown = MIN(calls->methods->len, rows);
    for (guint index = 0; index < shown; index++) {
        const struct ranked_method *method = &g_array_index(calls->methods, struct ranked_method, index);
        table_add_ranked(table, ranker, method, method->label);
    }
    table_add_left_out(table, calls->methods->len - shown);
    add_calls(table, ranker, "callers", calls->callers, rows);
    add_calls(table, ranker, "callees", calls->callees, rows);
}

GBytes *callers_encode(const struct view *view, const char *name, bool as_json, GError **error)
{
    g_autoptr(Ranker) ranker = ranker_new(view->profile, view->type);
    g_auto(Calls) calls = {0};
    if (!calls_find(&calls, ranker, name, error))
        return NULL;
    if (as_json)
        return json_encode_calls(view, ranker, &calls);
    GString *table = g_string_new(NULL);
    table_add_heading(table, view, ranker);
    callers_add_tables(table, ranker, &calls, view->rows ? view->rows : DEFAULT_CALLS);
    return g_string_free_to_bytes(table);
}
