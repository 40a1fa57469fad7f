/* `diff`: compares profiles, and is the gate for CI. */
#include "cli/commands.h"
#include "cli/selection.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "diff/formats.h"
#include "export/output.h"
#include "format/profile_files.h"

#include <string.h>
#include <sys/stat.h>

#define DEFAULT_MIN_SHARE 0.01
#define MOST_GROWTH_PERCENT 100000

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] BASE NEW",
    .description =
        "Compares two profiles, or two folders of repeated runs, and says where any growth starts. Its status is\n"
        "0 for no regression, 1 for a regression, 2 for trouble, and 3 for too few samples to decide.",
    .examples = "  rbprof-bpf diff before.pb.gz after.pb.gz -o diff.html\n"
                "  rbprof-bpf diff base head --fail-above 10% -o gate.md -o gate.xml\n"
                "  rbprof-bpf diff base.pb.gz head.pb.gz --type alloc-samples --fail-above 0 --min-share 0.1%\n",
    .takes_operands = true,
};

enum {
    FLAG_FAIL_ABOVE = LONG_ONLY,
    FLAG_MIN_SHARE,
    FLAG_NORMALIZE,
    FLAG_FORMAT,
};

static const struct flag FLAGS[] = {
    {"fail-above", FLAG_FAIL_ABOVE, 0, "PCT", "fail if a function or the total grows by more, beyond noise"},
    {"min-share", FLAG_MIN_SHARE, 0, "PCT", "of the base's total, that growth must be to count (1)"},
    {"normalize", FLAG_NORMALIZE, 0, NULL, "compare shares of the total, for machines of unequal speed"},
    {"format", FLAG_FORMAT, 0, "FORMAT", "text, json, markdown, junit or html (text)"},
    {"output", 'o', 0, "FILE", "also write .txt, .json, .md, .xml or .html; may be repeated"},
};

struct request {
    struct criteria criteria;
    const struct verdict_format *format;
    GPtrArray *paths;
};

struct report {
    struct output *output;
    const struct verdict_format *format;
};

static bool apply(void *target, const struct flag *flag, char *value, GError **error)
{
    struct request *request = target;
    switch (flag->code) {
    case FLAG_FAIL_ABOVE:
        request->criteria.gated = true;
        return parse_percentage_from_zero(flag->name, value, MOST_GROWTH_PERCENT, &request->criteria.fail_above, error);
    case FLAG_MIN_SHARE:
        return parse_percentage_from_zero(flag->name, value, 100, &request->criteria.min_share, error);
    case FLAG_FORMAT:
        return (request->format = verdict_format_named(value, error)) != NULL;
    case FLAG_NORMALIZE:
        request->criteria.normalize = true;
        return true;
    default: /* --output */
        g_ptr_array_add(request->paths, value);
        return true;
    }
}

static void clear_report(gpointer report)
{
    output_free(((struct report *)report)->output);
}

static bool add_report(GArray *reports, const char *path, const struct verdict_format *format,
                       const struct account *owner, GError **error)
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
static const struct verdict_format *format_of(const struct request *request, const char *path, GError **error)
{
    const struct verdict_format *text = verdict_format_named("text", NULL);
    if (!request->format)
        return strcmp(path, "-") == 0 ? text : verdict_format_for_path(path, error);
    const struct verdict_format *by_name = verdict_format_for_path(path, NULL);
    return by_name && by_name != text ? by_name : request->format;
}

/* Stdout gets a report too, in --format if no file has that. */
static bool open_reports(const struct request *request, const struct account *owner, GArray *reports, GError **error)
{
    const struct verdict_format *unused = request->format;
    bool stdout_is_used = false;
    for (guint index = 0; index < request->paths->len; index++) {
        const char *path = request->paths->pdata[index];
        const struct verdict_format *format = format_of(request, path, error);
        if (!format || !add_report(reports, path, format, owner, error))
            return false;
        unused = format == request->format ? NULL : unused;
        stdout_is_used |= strcmp(path, "-") == 0;
    }
    return stdout_is_used ||
           add_report(reports, "-", unused ? unused : verdict_format_named("text", NULL), owner, error);
}

static bool check_not_an_output(const char *file, const GPtrArray *outputs, GError **error)
{
    struct stat input;
    struct stat output;
    if (stat(file, &input) != 0 || !S_ISREG(input.st_mode))
        return true;
    for (guint index = 0; index < outputs->len; index++)
        if (stat(outputs->pdata[index], &output) == 0 && output.st_dev == input.st_dev && output.st_ino == input.st_ino)
            return fail(error, "-o would replace the profile %s; give the report another name", file);
    return true;
}

static bool add_side(struct comparison *comparison, enum side side, struct selection *selection, const char *path,
                     const GPtrArray *outputs, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (!profile_files_find(path, files, error))
        return false;
    for (guint index = 0; index < files->len; index++) {
        char *file = files->pdata[index];
        if (!check_not_an_output(file, outputs, error))
            return false;
        g_autoptr(Profile) profile = selection_load(selection, &file, 1, error);
        uint32_t type;
        if (!profile)
            return false;
        if (!parse_sample_type(selection->type, profile, &type, error) ||
            !comparison_add(comparison, side, g_steal_pointer(&profile), type, error)) {
            g_prefix_error(error, "cannot compare %s: ", file);
            return false;
        }
        selection->type = comparison->type;
    }
    return true;
}

static int diff(const struct request *request, struct selection *selection, char **operands, GError **error)
{
    if (g_strv_length(operands) != SIDES) {
        fail(error, "diff takes two profiles or folders, the base and the new; see `rbprof-bpf diff --help`");
        return STATUS_TROUBLE;
    }
    g_autoptr(Account) invoker = account_behind_sudo();
    g_autoptr(GArray) reports = g_array_new(FALSE, FALSE, sizeof(struct report));
    g_array_set_clear_func(reports, clear_report);
    g_autoptr(Comparison) comparison = comparison_new(&request->criteria);
    if (!open_reports(request, invoker, reports, error) ||
        !add_side(comparison, SIDE_BASE, selection, operands[SIDE_BASE], request->paths, error) ||
        !add_side(comparison, SIDE_NEW, selection, operands[SIDE_NEW], request->paths, error) ||
        !comparison_judge(comparison, error))
        return STATUS_TROUBLE;

    for (guint index = 0; index < reports->len; index++) {
        const struct report *report = &g_array_index(reports, struct report, index);
        g_autoptr(GBytes) encoded = report->format->encode(comparison);
        if (!output_write(report->output, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), error))
            return STATUS_TROUBLE;
    }
    if (comparison->verdict != VERDICT_TOO_FEW_SAMPLES)
        return comparison->verdict == VERDICT_REGRESSION ? STATUS_REGRESSION : 0;
    print_line(stderr, "rbprof-bpf: cannot decide: %s", comparison->reason);
    return STATUS_TOO_FEW_SAMPLES;
}

int diff_main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(Selection) selection = {0};
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    struct request request = {.criteria.min_share = DEFAULT_MIN_SHARE, .paths = paths};
    const struct flag_table tables[] = {{FLAGS, G_N_ELEMENTS(FLAGS), apply, &request}, selection_init(&selection)};
    char **operands = flags_parse(&SYNTAX, tables, G_N_ELEMENTS(tables), argc, argv, &error);
    request.criteria.filtered = !filter_is_empty(selection.filter) || selection.since.given || selection.until.given;
    int status = operands ? diff(&request, &selection, operands, &error) : 0;
    return error ? print_failure(error, STATUS_TROUBLE) : finish_stdout(status);
}
