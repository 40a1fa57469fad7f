#include "format/table.h"

#include "profile/groups.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum {
    ROWS_OF_A_GROUP = 5,
    USUAL_GROUPS = 30,
};

static const struct scale {
    const char *unit;
    double size; /* in the first of `suffixes` */
    const char *suffixes[4];
} SCALES[] = {
    {"nanoseconds", 1, {"ns", "us", "ms", "s"}},    {"microseconds", 1e3, {"ns", "us", "ms", "s"}},
    {"milliseconds", 1e6, {"ns", "us", "ms", "s"}}, {"seconds", 1e9, {"ns", "us", "ms", "s"}},
    {"bytes", 1, {"B", "kB", "MB", "GB"}},
};

const char *amount_text(double value, const char *unit, char text[AMOUNT_BYTES])
{
    g_snprintf(text, AMOUNT_BYTES, "%.0f", value);
    for (const struct scale *scale = SCALES; value != 0 && scale < SCALES + G_N_ELEMENTS(SCALES); scale++) {
        if (strcmp(scale->unit, unit) != 0)
            continue;
        size_t step = 0;
        for (value *= scale->size; fabs(value) >= 1000 && step + 1 < G_N_ELEMENTS(scale->suffixes); step++)
            value /= 1000;
        int decimals = step == 0 || fabs(value) >= 1000 ? 0 : fabs(value) >= 100 ? 1 : 2;
        g_snprintf(text, AMOUNT_BYTES, "%.*f%s", decimals, value, scale->suffixes[step]);
    }
    return text;
}

double nanoseconds_in(const char *unit)
{
    for (const struct scale *scale = SCALES; scale < SCALES + G_N_ELEMENTS(SCALES); scale++)
        if (strcmp(scale->unit, unit) == 0 && strcmp(scale->suffixes[0], "ns") == 0)
            return scale->size;
    return 0;
}

double percent_of(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

void table_add_line(GString *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_for_terminal(line);
    g_string_append_printf(table, "%s\n", safe);
}

void table_add_ranked(GString *table, const struct ranked_method *ranked, const char *unit, int64_t whole,
                      const char *name)
{
    char self[AMOUNT_BYTES];
    char total[AMOUNT_BYTES];
    table_add_line(table, "%10s %5.1f%% %10s %5.1f%%  %s", amount_text((double)ranked->self, unit, self),
                   percent_of(ranked->self, whole), amount_text((double)ranked->total, unit, total),
                   percent_of(ranked->total, whole), name);
}

static void add_heading(GString *table, const struct view *view, int64_t whole)
{
    g_autoptr(GString) others = g_string_new(NULL);
    for (uint32_t type = 0; type < profile_types(view->profile)->len; type++)
        if (type != view->type)
            g_string_append_printf(others, "%s%s",
                                   others->len ? ", " : "; other types: ", profile_type_name(view->profile, type));
    char total[AMOUNT_BYTES];
    char duration[AMOUNT_BYTES];
    int64_t duration_ns = profile_get_header(view->profile)->duration_ns;
    table_add_line(table, "%s: %s%s%s%s", profile_type_name(view->profile, view->type),
                   amount_text((double)whole, profile_type_unit(view->profile, view->type), total),
                   duration_ns ? " in " : "",
                   duration_ns ? amount_text((double)duration_ns, "nanoseconds", duration) : "", others->str);
}

/* For the samples whose numbers are given, or with NULL for all. Gives how many rows are left out. */
static guint add_rows(GString *table, const struct view *view, const struct table_kind *kind, const GArray *samples,
                      guint most, int64_t whole)
{
    g_autoptr(GArray) ranking = kind->rank(view->profile, view->type, samples);
    if (view->by_total)
        g_array_sort(ranking, ranked_method_compare_totals);
    table_add_line(table, "%10s %6s %10s %6s  %s", "self", "", "total", "", kind->subject);
    guint shown = MIN(ranking->len, most);
    for (guint index = 0; index < shown; index++)
        kind->add_row(table, view, &g_array_index(ranking, struct ranked_method, index), whole);
    return ranking->len - shown;
}

static void add_left_out(GString *table, guint count)
{
    if (count > 0)
        table_add_line(table, "and %u more; see --limit", count);
}

static void add_groups(GString *table, const struct view *view, const struct table_kind *kind, int64_t whole)
{
    g_autoptr(GArray) groups = groups_of(view->profile, view->group_by, view->type);
    guint shown = MIN(groups->len, view->rows ? view->rows : USUAL_GROUPS);
    char amount[AMOUNT_BYTES];
    table_add_line(table, "%s", "");
    table_add_line(table, "%10s %6s  %s", "total", "", view->group_by);
    for (guint index = 0; index < shown; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_line(table, "%10s %5.1f%%  %s",
                       amount_text((double)group->total, profile_type_unit(view->profile, view->type), amount),
                       percent_of(group->total, whole), group->name);
    }
    add_left_out(table, groups->len - shown);

    for (guint index = 0; index < MIN(shown, USUAL_GROUPS); index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_line(table, "%s", "");
        table_add_line(table, "%s: %s", view->group_by, group->name);
        add_rows(table, view, kind, group->samples, ROWS_OF_A_GROUP, whole);
    }
}

GBytes *table_encode(const struct view *view, const struct table_kind *kind)
{
    GString *table = g_string_new(NULL);
    int64_t whole = profile_total(view->profile, view->type);
    add_heading(table, view, whole);
    if (view->group_by)
        add_groups(table, view, kind, whole);
    else
        add_left_out(table, add_rows(table, view, kind, NULL, view->rows ? view->rows : kind->usual_rows, whole));
    return g_string_free_to_bytes(table);
}
