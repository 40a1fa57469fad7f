/* A comparison as JUnit XML, which CI systems show as tests: one for the total, and one for each change. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "util/text.h"

/* XML has no way to write a control character, or these two. */
static char *escaped(const char *text)
{
    g_autofree char *safe = text_for_terminal(text);
    g_autoptr(GString) legal = g_string_new(safe);
    g_string_replace(legal, "\xef\xbf\xbe", "\\ufffe", 0);
    g_string_replace(legal, "\xef\xbf\xbf", "\\uffff", 0);
    return g_markup_escape_text(legal->str, -1);
}

/* `element` is "failure" or "error", or NULL for a pass. */
static void add_case(GString *cases, const struct comparison *comparison, const char *name, const char *element,
                     const char *message)
{
    g_autofree char *type = escaped(comparison->type);
    g_autofree char *shown = escaped(name);
    g_autofree char *text = escaped(message);
    g_string_append_printf(cases, "    <testcase classname=\"%s\" name=\"%s\">\n", type, shown);
    if (element)
        g_string_append_printf(cases, "      <%s message=\"%s\"/>\n", element, text);
    else
        g_string_append_printf(cases, "      <system-out>%s</system-out>\n", text);
    g_string_append(cases, "    </testcase>\n");
}

GBytes *verdict_junit(const struct comparison *comparison)
{
    uint32_t omitted;
    uint32_t failures = 0;
    uint32_t errors = 0;
    g_autofree char *reason = verdict_reason(comparison);
    g_autoptr(GArray) rows = verdict_rows(comparison, &omitted);
    g_autoptr(GString) cases = g_string_new(NULL);
    for (guint index = 0; index < rows->len; index++) {
        const struct verdict_row *row = &g_array_index(rows, struct verdict_row, index);
        g_autofree char *message = g_strdup_printf("from %s to %s (%s, with noise of %s)%s%s", row->base, row->new,
                                                   row->change, row->noise, row->finding[0] ? ": " : "", row->finding);
        bool undecided = comparison->verdict == VERDICT_TOO_FEW_SAMPLES || (reason && row->of->suspect);
        if (undecided)
            add_case(cases, comparison, row->of->label, "error", reason);
        else
            add_case(cases, comparison, row->of->label, row->of->regressed ? "failure" : NULL, message);
        failures += row->of->regressed;
        errors += undecided;
    }
    g_autofree char *headline = verdict_headline(comparison);
    g_autofree char *method = verdict_method(comparison);
    g_autofree char *summary = g_strdup_printf("%s. %s", headline, method);
    g_autofree char *shown = escaped(summary);
    g_string_append_printf(cases, "    <system-out>%s</system-out>\n", shown);
    GString *document = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    g_string_append_printf(document,
                           "  <testsuite name=\"rbprof-bpf\" tests=\"%u\" failures=\"%u\" errors=\"%u\">\n%s  "
                           "</testsuite>\n</testsuites>\n",
                           rows->len, failures, errors, cases->str);
    return g_string_free_to_bytes(document);
}
