#include "diff/formats.h"

#include "util/text.h"

#include <string.h>

enum {
    MOST_REGRESSIONS = 15, /* in a table */
    MOST_OTHERS = 10,
    MOST_WITHIN_NOISE = 5, /* shown if they would fail, or nothing is beyond it */
};

static const struct verdict_format FORMATS[] = {
    {"text", ".txt", verdict_text},   {"json", ".json", verdict_json}, {"markdown", ".md", verdict_markdown},
    {"junit", ".xml", verdict_junit}, {"html", ".html", verdict_html},
};

static const struct verdict_format *find(const char *text, bool by_extension, GString *known)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    for (const struct verdict_format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        if (by_extension ? g_str_has_suffix(lower, format->extension) : strcmp(lower, format->name) == 0)
            return format;
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", by_extension ? format->extension : format->name);
    }
    return NULL;
}

const struct verdict_format *verdict_format_named(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    const struct verdict_format *format = find(name, false, known);
    if (!format)
        fail(error, "there is no format \"%s\"; there are %s", name, known->str);
    return format;
}

const struct verdict_format *verdict_format_for_path(const char *path, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    const struct verdict_format *format = find(path, true, known);
    if (!format)
        fail(error, "cannot tell a format from the name %s; give --format, or end it in one of %s", path, known->str);
    return format;
}

static const struct change *first_change(const struct comparison *comparison)
{
    return comparison->changes->len > 0 ? &g_array_index(comparison->changes, struct change, 0) : NULL;
}

const struct change *verdict_lead(const struct comparison *comparison)
{
    const struct change *first = first_change(comparison);
    return first && (first->regressed || first->origin) ? first : &comparison->total;
}

char *verdict_growth(const struct comparison *comparison)
{
    struct cells cells = verdict_cells(comparison, verdict_lead(comparison));
    return g_strdup_printf("%s went from %s to %s (%s)", comparison->type, cells.base, cells.new, cells.change);
}

char *verdict_headline(const struct comparison *comparison)
{
    if (comparison->verdict == VERDICT_TOO_FEW_SAMPLES)
        return g_strdup_printf("Too few samples to decide: %s", comparison->reason);
    if (comparison->verdict == VERDICT_REGRESSION) {
        g_autofree char *growth = verdict_growth(comparison);
        return g_strdup_printf("Regression in %s: %s", verdict_lead(comparison)->name, growth);
    }
    const struct change *first = first_change(comparison);
    if (comparison->criteria.gated)
        return g_strdup_printf("No regression above %g%% in %s", 100 * comparison->criteria.fail_above,
                               comparison->type);
    bool changed = comparison->total.significant || (first && first->significant);
    return g_strdup_printf("%s in %s", changed ? "Changes beyond noise" : "No change beyond noise", comparison->type);
}

char *verdict_method(const struct comparison *comparison)
{
    guint bases = comparison->runs[SIDE_BASE]->len;
    guint news = comparison->runs[SIDE_NEW]->len;
    const char *noise = bases + news > 2    ? "Noise is the spread between runs"
                        : comparison->exact ? "The counts are exact"
                                            : "Noise is sampling error alone, so a slower machine counts as a change";
    if (bases + news == 2 && !comparison->exact && comparison->criteria.normalize)
        noise = "Noise is sampling error alone, so an unsteady machine counts as a change";
    return g_strdup_printf("Base: %u run%s, %.0f samples. New: %u run%s, %.0f samples. %s.%s", bases,
                           plural(bases, "s"), comparison->samples[SIDE_BASE], news, plural(news, "s"),
                           comparison->samples[SIDE_NEW], noise,
                           comparison->criteria.normalize ? " Every run is scaled to the base's total." : "");
}

static const char *finding_of(const struct change *change)
{
    if (change->regressed)
        return change->origin ? "REGRESSION starts here" : "regression";
    if (!change->significant)
        return change->doubtful ? "may be noise; more runs would tell" : "";
    if (change->values.base == 0 && !change->origin)
        return "new or renamed";
    return change_amount(change) < 0 ? "shrank" : change->origin ? "growth starts here" : "grew";
}

struct cells verdict_cells(const struct comparison *comparison, const struct change *change)
{
    const struct difference *values = &change->values;
    struct cells cells = {.finding = finding_of(change)};
    amount_text(values->base, comparison->unit, cells.base);
    amount_text(values->new, comparison->unit, cells.new);
    amount_text(values->error, comparison->unit, cells.noise);
    if (values->base == 0)
        g_strlcpy(cells.change, values->new == 0 ? "none" : "new", AMOUNT_BYTES);
    else
        g_snprintf(cells.change, AMOUNT_BYTES, "%+.1f%%", 100 * change_amount(change) / values->base);
    return cells;
}

GPtrArray *verdict_rows(const struct comparison *comparison, uint32_t *omitted)
{
    GPtrArray *rows = g_ptr_array_new();
    uint32_t regressions = 0;
    uint32_t others = 0;
    uint32_t within_noise = 0;
    for (guint index = 0; index < comparison->changes->len; index++) {
        struct change *change = &g_array_index(comparison->changes, struct change, index);
        bool all_within_noise = !g_array_index(comparison->changes, struct change, 0).significant;
        bool shown = false;
        if (change->regressed)
            shown = ++regressions <= MOST_REGRESSIONS;
        else if (change->significant)
            shown = ++others <= MOST_OTHERS;
        else if (change->doubtful || (all_within_noise && change_amount(change) != 0))
            shown = ++within_noise <= MOST_WITHIN_NOISE;
        if (shown)
            g_ptr_array_add(rows, change);
    }
    *omitted = regressions - MIN(regressions, MOST_REGRESSIONS);
    g_ptr_array_add(rows, (gpointer)&comparison->total);
    return rows;
}
