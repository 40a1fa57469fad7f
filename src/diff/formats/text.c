/* A comparison for a terminal or a log. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "format/table.h"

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
    table_add_line(text, "%s", "");
    table_add_line(text, "%s", method);
    return g_string_free_to_bytes(text);
}
