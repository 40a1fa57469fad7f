#include "cli/analysis/gate.h"

#include "diff/formats/wording.h"
#include "export/files/output.h"
#include "options/values.h"
#include "util/os/terminal.h"

#include <string.h>

#define DEFAULT_MIN_SHARE 0.01
#define MOST_GROWTH_PERCENT 100000

struct report {
    struct output *output;
    const struct verdict_format *format;
};

static bool set_fail_above(const struct flag *flag, const char *value, GError **error)
{
    struct criteria *criteria = flag->target;
    criteria->gated = true;
    return parse_percentage_from_zero(flag->name, value, MOST_GROWTH_PERCENT, &criteria->fail_above, error);
}

static bool set_min_share(const struct flag *flag, const char *value, GError **error)
{
    return parse_percentage_from_zero(flag->name, value, 100, flag->target, error);
}

static bool set_format(const struct flag *flag, const char *value, GError **error)
{
    return (((struct gate *)flag->target)->format = verdict_format_named(value, error)) != NULL;
}

static void clear_report(gpointer report)
{
    output_free(((struct report *)report)->output);
}

void gate_init(struct gate *gate, GArray *flags)
{
    *gate = (struct gate){
        .criteria.min_share = DEFAULT_MIN_SHARE,
        .paths = g_array_new(FALSE, FALSE, sizeof(char *)),
        .reports = g_array_new(FALSE, FALSE, sizeof(struct report)),
    };
    g_array_set_clear_func(gate->reports, clear_report);
    struct criteria *criteria = &gate->criteria;
    const struct flag table[] = {
        {"fail-above", "PCT", "fail if a function or the total grows by more, beyond noise", .parse = set_fail_above,
         .target = criteria},
        {"min-share", "PCT", "of the base's total, that growth must be to count (1)", .parse = set_min_share,
         .target = &criteria->min_share},
        {"normalize", NULL, "judge functions apart from the machine's speed", .on = &criteria->normalize},
        {"format", "FORMAT", "text, json, markdown, junit or html (text)", .parse = set_format, .target = gate},
        {"output", "FILE", "also write .txt, .json, .md, .xml or .html; may be repeated", 'o', .list = gate->paths},
    };
    g_array_append_vals(flags, table, G_N_ELEMENTS(table));
    selection_init(&gate->selection, flags);
}

void gate_clear(struct gate *gate)
{
    g_array_unref(gate->reports);
    credentials_free(gate->invoker);
    g_array_unref(gate->paths);
    selection_clear(&gate->selection);
}

static bool add_report(GArray *reports, const char *path, const struct verdict_format *format,
                       const struct credentials *owner, GError **error)
{
    struct report report = {output_open(path, owner, error), format};
    if (!report.output)
        return false;
    g_array_append_val(reports, report);
    for (guint index = 0; index + 1 < reports->len; index++)
        if (output_is_same(g_array_index(reports, struct report, index).output, report.output))
            return fail(error, "%s is named twice with -o", output_name(report.output));
    return true;
}

/* A file's extension says its format, and --format is for those that have none. Any of the formats is text, so .txt
 * does not overrule --format. */
static const struct verdict_format *format_of(const struct gate *gate, const char *path, GError **error)
{
    const struct verdict_format *text = verdict_format_named("text", NULL);
    if (!gate->format)
        return strcmp(path, "-") == 0 ? text : verdict_format_for_path(path, error);
    const struct verdict_format *by_name = verdict_format_for_path(path, NULL);
    return by_name && by_name != text ? by_name : gate->format;
}

/* Unless -o names stdout, it gets a report too: in --format if no file was given that format, and else in text. */
bool gate_open_reports(struct gate *gate, GError **error)
{
    gate->criteria.filtered = gate->selection.options->len > 0;
    gate->criteria.hiding = &gate->selection.hiding;
    gate->invoker = credentials_behind_sudo();
    const struct verdict_format *unused = gate->format;
    bool stdout_is_used = false;
    for (guint index = 0; index < gate->paths->len; index++) {
        const char *path = g_array_index(gate->paths, char *, index);
        const struct verdict_format *format = format_of(gate, path, error);
        if (!format || !add_report(gate->reports, path, format, gate->invoker, error))
            return false;
        unused = format == gate->format ? NULL : unused;
        stdout_is_used |= strcmp(path, "-") == 0;
    }
    return stdout_is_used ||
           add_report(gate->reports, "-", unused ? unused : verdict_format_named("text", NULL), gate->invoker, error);
}

bool gate_add_run(struct gate *gate, struct comparison *comparison, enum side side, struct profile *profile,
                  GError **error)
{
    hiding_note(&gate->selection.hiding, profile);
    uint32_t type;
    if (parse_sample_type(comparison->type ? comparison->type : gate->selection.type, profile, &type, error))
        return comparison_add(comparison, side, profile, type, error);
    profile_free(profile);
    return false;
}

bool gate_report(const struct gate *gate, const struct comparison *comparison, int *status, GError **error)
{
    for (guint index = 0; index < gate->reports->len; index++) {
        const struct report *report = &g_array_index(gate->reports, struct report, index);
        g_autoptr(GBytes) encoded = report->format->encode(comparison);
        if (!encoded)
            return fail(
                error,
                "the page for %s would be too large; narrow it with --focus or --label, or choose another format",
                output_name(report->output));
        if (!output_write(report->output, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), error))
            return false;
    }
    g_autofree char *reason = verdict_reason(comparison);
    if (reason)
        print_line(stderr, "rbprof-bpf: cannot decide: %s", reason);
    *status = reason ? STATUS_UNDECIDED : comparison->verdict == VERDICT_REGRESSION ? STATUS_REGRESSION : 0;
    return true;
}
