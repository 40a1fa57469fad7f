/* A comparison for a pull request. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "util/text.h"

#include <string.h>

/* As character references, no sign can start a link, a tag or a new cell. */
static void add_text(GString *page, const char *text)
{
    g_autofree char *safe = text_for_terminal(text);
    for (const char *at = safe; *at; at++) {
        if (strchr("\\`*_[]<>|&~$@!", *at) || g_str_has_prefix(at, "://") ||
            (at - safe >= 3 && g_str_has_prefix(at - 3, "www.")))
            g_string_append_printf(page, "&#%d;", *at);
        else
            g_string_append_c(page, *at);
    }
}

static void add_row(GString *page, const struct verdict_row *row)
{
    const char *bold = row->of->regressed && row->of->origin ? "**" : "";
    g_string_append(page, "| <code>");
    add_text(page, row->of->label);
    g_string_append_printf(page, "</code> | %s | %s | %s | ±%s | %s%s%s |\n", row->base, row->new, row->change,
                           row->noise, bold, row->finding, bold);
}

static void add_table(GString *page, const struct comparison *comparison)
{
    uint32_t omitted;
    g_autoptr(GArray) rows = verdict_rows(comparison, &omitted);
    g_string_append(page, "\n| function | base | new | change | noise | |\n|---|--:|--:|--:|--:|---|\n");
    for (guint index = 0; index < rows->len; index++)
        add_row(page, &g_array_index(rows, struct verdict_row, index));
    if (omitted > 0)
        g_string_append_printf(page, "\n%u more regressed with these.\n", omitted);
}

GBytes *verdict_markdown(const struct comparison *comparison)
{
    GString *page = g_string_new("### ");
    bool regressed = comparison->verdict == VERDICT_REGRESSION;
    if (regressed) {
        /* Outside of code, GitHub finds mentions even in character references. */
        g_string_append(page, "Regression in <code>");
        add_text(page, verdict_lead(comparison)->label);
        g_string_append(page, "</code>: ");
    }
    g_autofree char *headline =
        regressed ? verdict_growth(comparison, verdict_lead(comparison)) : verdict_headline(comparison);
    g_string_append(page, comparison->suspect ? "<code>" : "");
    add_text(page, headline);
    g_string_append(page, comparison->suspect ? "</code>\n" : "\n");
    if (comparison->verdict != VERDICT_TOO_FEW_SAMPLES)
        add_table(page, comparison);
    g_autofree char *method = verdict_method(comparison);
    g_string_append_c(page, '\n');
    add_text(page, method);
    g_string_append_c(page, '\n');
    return g_string_free_to_bytes(page);
}
