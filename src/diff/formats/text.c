/* A comparison for a terminal or a log. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "diff/versions/traffic.h"
#include "format/table.h"

#include <math.h>

enum {
    MAX_ENDPOINTS = 10
};

static void add_endpoints(GString *text, const struct comparison *comparison)
{
    table_add_line(text, "%s", "");
    table_add_line(text, "%10s %10s %9s %10s  %s", "base", "new", "change", "traffic", "endpoint");
    for (guint index = 0; index < MIN(comparison->endpoints->len, MAX_ENDPOINTS); index++) {
        const struct endpoint_change *row = &g_array_index(comparison->endpoints, struct endpoint_change, index);
        char change[AMOUNT_BYTES] = "";
        char traffic[AMOUNT_BYTES];
        if (row->base > 0 && row->new > 0)
            g_snprintf(change, sizeof(change), "%+.1f%%", round(1000 * (row->new / row->base - 1)) / 10 + 0.0);
        if (isnormal(row->traffic))
            g_snprintf(traffic, sizeof(traffic), "%+.0f%%", round(100 * (row->traffic - 1)) + 0.0);
        else
            g_strlcpy(traffic, row->traffic > 0 ? "new" : "gone", sizeof(traffic));
        table_add_line(text, "%10s %10s %9s %10s  %s",
                       amount_text(row->base, comparison->unit, (char[AMOUNT_BYTES]){0}),
                       amount_text(row->new, comparison->unit, (char[AMOUNT_BYTES]){0}), change, traffic,
                       row->name[0] ? row->name : "(none)");
    }
}

GBytes *verdict_text(const struct comparison *comparison)
{
    GString *text = g_string_new(NULL);
    g_autofree char *headline = verdict_headline(comparison);
    table_add_line(text, "%s", headline);
    const struct change *lead = verdict_lead(comparison);
    if (comparison->verdict == VERDICT_REGRESSION && lead->file && lead->line > 0)
        table_add_line(text, "It is defined at %s:%d", lead->file, lead->line);
    g_autofree char *method = verdict_method(comparison);
    if (comparison->verdict == VERDICT_TOO_FEW_SAMPLES) {
        table_add_line(text, "%s", method);
        return g_string_free_to_bytes(text);
    }

    uint32_t omitted;
    g_autoptr(GArray) rows = verdict_rows(comparison, &omitted);
    table_add_line(text, "%s", "");
    table_add_line(text, "%10s %10s %9s %10s  %s", "base", "new", "change", "noise", "function");
    for (guint index = 0; index < rows->len; index++) {
        const struct verdict_row *row = &g_array_index(rows, struct verdict_row, index);
        table_add_line(text, "%10s %10s %9s %10s  %s%s%s", row->base, row->new, row->change, row->noise, row->of->label,
                       row->finding[0] ? "  <- " : "", row->finding);
    }
    if (omitted > 0)
        table_add_line(text, "%u more regressed with these; --format json lists them", omitted);
    if (comparison->endpoints)
        add_endpoints(text, comparison);
    table_add_line(text, "%s", "");
    table_add_line(text, "%s", method);
    return g_string_free_to_bytes(text);
}
