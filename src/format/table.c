#include "format/table.h"

#include "profile/comments.h"
#include "profile/transform/groups.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum {
    ROWS_OF_A_GROUP = 5,
    USUAL_GROUPS = 30,
    MARGIN_COLUMNS = 8,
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

/* How a value is written: multiplied by `factor`, with that many decimals, and then the suffix. */
struct notation {
    double factor;
    int decimals;
    const char *suffix;
};

static struct notation notation_for(double value, const char *unit)
{
    for (const struct scale *scale = SCALES; value != 0 && scale < SCALES + G_N_ELEMENTS(SCALES); scale++) {
        if (strcmp(scale->unit, unit) != 0)
            continue;
        size_t step = 0;
        double scaled = fabs(value) * scale->size;
        for (; scaled >= 1000 && step + 1 < G_N_ELEMENTS(scale->suffixes); step++)
            scaled /= 1000;
        int decimals = step == 0 || scaled >= 1000 ? 0 : scaled >= 100 ? 1 : 2;
        return (struct notation){scale->size / pow(1000, (double)step), decimals, scale->suffixes[step]};
    }
    return (struct notation){1, 0, ""};
}

/* The margin keeps two digits if it begins with 1 or 2, and else one. The value ends at the same place, but keeps its
 * first digit. `coarsest` is the highest power of ten to round to. */
static void write_rounded(double value, double margin, struct notation notation, int coarsest, char text[AMOUNT_BYTES],
                          char margin_text[AMOUNT_BYTES])
{
    value *= notation.factor;
    margin *= notation.factor;
    margin_text[0] = '\0';
    if (margin > 0 && value != 0) {
        double power = MAX(MIN(floor(log10(MIN(margin / 3, fabs(value)))), coarsest), -notation.decimals);
        double step = pow(10, power);
        value = round(value / step) * step;
        notation.decimals = (int)MAX(-power, 0);
        g_snprintf(margin_text, AMOUNT_BYTES, "±%.*f%s", notation.decimals, MAX(round(margin / step), 1) * step,
                   notation.suffix);
    }
    g_snprintf(text, AMOUNT_BYTES, "%.*f%s", notation.decimals, value, notation.suffix);
}

const char *amount_text(double value, const char *unit, char text[AMOUNT_BYTES])
{
    write_rounded(value, 0, notation_for(value, unit), 0, text, (char[AMOUNT_BYTES]){0});
    return text;
}

struct estimate_text estimate_text(struct sampled_sum part, struct sampled_sum whole, const char *unit)
{
    struct estimate_text text;
    double variance = sampling_variance_of(part.error);
    write_rounded((double)part.value, 2 * sqrt(variance), notation_for((double)part.value, unit), INT_MAX, text.amount,
                  text.margin);

    /* With a share p, its variance is (Var(part) (1 - p)² + Var(rest) p²) / whole². */
    double per_unit = whole.value ? 1 / (double)whole.value : 0;
    double share = whole.value ? (double)part.value / (double)whole.value : 0;
    double rest = sampling_variance_of((struct sampling_error){MAX(whole.error.independent - part.error.independent, 0),
                                                               whole.error.correlated - part.error.correlated});
    double margin =
        part.value == whole.value ? 0 : 2 * sqrt(variance * pow(1 - share, 2) + rest * pow(share, 2)) * fabs(per_unit);
    write_rounded(share, margin, (struct notation){100, 1, "%"}, 0, text.share, text.share_margin);
    return text;
}

char *estimate_phrase(struct sampled_sum sum, const char *unit)
{
    struct estimate_text text = estimate_text(sum, sum, unit);
    return g_strconcat(text.amount, text.margin[0] ? " " : "", text.margin, NULL);
}

double nanoseconds_in(const char *unit)
{
    for (const struct scale *scale = SCALES; scale < SCALES + G_N_ELEMENTS(SCALES); scale++)
        if (strcmp(scale->unit, unit) == 0 && strcmp(scale->suffixes[0], "ns") == 0)
            return scale->size;
    return 0;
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

struct table_basis table_basis_of(const struct profile *profile, uint32_t type)
{
    struct ranker *ranker = ranker_new(profile, type);
    return (struct table_basis){ranker, ranker_sum(ranker, NULL), profile_type_unit(profile, type)};
}

void table_basis_clear(struct table_basis *basis)
{
    g_clear_pointer(&basis->ranker, ranker_free);
}

static void add_column(GString *table, const struct table_basis *basis, const struct estimate_text *text)
{
    g_string_append_printf(table, "%10s ", text->amount);
    if (ranker_sampling(basis->ranker) == SAMPLING_KNOWN)
        g_string_append_printf(table, "%s%*s", text->margin,
                               (int)MAX(MARGIN_COLUMNS - g_utf8_strlen(text->margin, -1), 0), "");
    g_string_append_printf(table, "%6s ", text->share);
}

void table_add_value(GString *table, const struct table_basis *basis, struct sampled_sum part)
{
    struct estimate_text text = estimate_text(part, basis->whole, basis->unit);
    add_column(table, basis, &text);
}

void table_add_title(GString *table, const struct table_basis *basis, const char *title)
{
    struct estimate_text text = {0};
    g_strlcpy(text.amount, title, sizeof(text.amount));
    add_column(table, basis, &text);
}

void table_add_ranked(GString *table, const struct table_basis *basis, const struct ranked_method *ranked,
                      const char *name)
{
    table_add_value(table, basis, (struct sampled_sum){ranked->self, ranked->self_error});
    table_add_value(table, basis, (struct sampled_sum){ranked->total, ranked->total_error});
    table_add_line(table, " %s", name);
}

static void add_heading(GString *table, const struct view *view, const struct table_basis *basis)
{
    g_autoptr(GString) others = g_string_new(NULL);
    for (uint32_t type = 0; type < profile_types(view->profile)->len; type++)
        if (type != view->type && sampling_type_is_shown(profile_type_name(view->profile, type)))
            g_string_append_printf(others, "%s%s",
                                   others->len ? ", " : "; other types: ", profile_type_name(view->profile, type));
    g_autofree char *total = estimate_phrase(ranker_total(basis->ranker), basis->unit);
    char duration[AMOUNT_BYTES];
    int64_t duration_ns = profile_get_header(view->profile)->duration_ns;
    table_add_line(table, "%s: %s%s%s%s", profile_type_name(view->profile, view->type), total,
                   duration_ns ? " in " : "",
                   duration_ns ? amount_text((double)duration_ns, "nanoseconds", duration) : "", others->str);
    g_autofree char *filter = profile_filter_note(view->profile);
    if (filter)
        table_add_line(table, "%s", filter);
}

/* For the samples whose numbers are given, or with NULL for all. Gives how many rows are left out. */
static guint add_rows(GString *table, const struct view *view, const struct table_kind *kind, const GArray *samples,
                      guint most, const struct table_basis *basis)
{
    g_autoptr(GArray) ranking = kind->rank(basis->ranker, samples);
    if (view->by_total)
        g_array_sort(ranking, ranked_method_compare_totals);
    table_add_title(table, basis, "self");
    table_add_title(table, basis, "total");
    table_add_line(table, " %s", kind->subject);
    guint shown = MIN(ranking->len, most);
    for (guint index = 0; index < shown; index++)
        kind->add_row(table, view, basis, &g_array_index(ranking, struct ranked_method, index));
    return ranking->len - shown;
}

static void add_left_out(GString *table, guint count)
{
    if (count > 0)
        table_add_line(table, "and %u more; see --limit", count);
}

static void add_groups(GString *table, const struct view *view, const struct table_kind *kind,
                       const struct table_basis *basis)
{
    g_autoptr(GArray) groups = groups_of(view->profile, view->group_by, view->type);
    guint shown = MIN(groups->len, view->rows ? view->rows : USUAL_GROUPS);
    table_add_line(table, "%s", "");
    table_add_title(table, basis, "total");
    table_add_line(table, " %s", view->group_by);
    for (guint index = 0; index < shown; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_value(table, basis, ranker_sum(basis->ranker, group->samples));
        table_add_line(table, " %s", group->name);
    }
    add_left_out(table, groups->len - shown);

    for (guint index = 0; index < MIN(shown, USUAL_GROUPS); index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        table_add_line(table, "%s", "");
        table_add_line(table, "%s: %s", view->group_by, group->name);
        add_rows(table, view, kind, group->samples, ROWS_OF_A_GROUP, basis);
    }
}

GBytes *table_encode(const struct view *view, const struct table_kind *kind)
{
    GString *table = g_string_new(NULL);
    g_auto(TableBasis) basis = table_basis_of(view->profile, view->type);
    add_heading(table, view, &basis);
    if (view->group_by)
        add_groups(table, view, kind, &basis);
    else
        add_left_out(table, add_rows(table, view, kind, NULL, view->rows ? view->rows : kind->usual_rows, &basis));
    return g_string_free_to_bytes(table);
}
